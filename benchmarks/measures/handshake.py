"""Elapsed time from starting an MCP server to its answer to `initialize`."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.contenders import OURS, agent
from benchmarks.processes import OUR_PYTHON, running
from benchmarks.programs.script import WrongReply
from benchmarks.results import MILLISECONDS, Limit, Result
from benchmarks.rounds import Plan, interleave

EMPTY = "an empty mcp server"
_STARTS_IN_A_ROUND = 3
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def measure(plan: Plan) -> list[Result]:
    with agent() as upstream, tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "agents.json"
        config.write_text(json.dumps({"providers": [{"type": "a2a", "name": "a", "baseUrl": upstream}]}))
        commands = {
            OURS: (OUR_PYTHON, "-m", "anya2a", "mcp", "--skills", "--config", str(config)),
            EMPTY: (OUR_PYTHON, "-m", "benchmarks.programs.empty_mcp"),
        }
        samplers = {name: partial(_start, command) for name, command in commands.items()}
        samples = interleave(samplers, _STARTS_IN_A_ROUND * plan.rounds)
    return [Result("Time to answer MCP's `initialize`", MILLISECONDS, samples, limits=[Limit(OURS, EMPTY, 1.3)])]


def _start(command: tuple[str, ...]) -> float:
    began = time.perf_counter()
    with running(*command) as server:
        server.tell(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _HELLO}))
        reply = server.hear()
        seconds = time.perf_counter() - began
    if "serverInfo" not in json.loads(reply).get("result", {}):
        raise WrongReply(reply)
    return seconds
