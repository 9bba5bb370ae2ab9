"""Elapsed time from starting an MCP server to its answer to `initialize`."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.contenders import OURS, UPSTREAM
from benchmarks.processes import OUR_PYTHON, running
from benchmarks.programs.script import WrongReply
from benchmarks.rounds import Result

EMPTY = "an empty mcp server"
_STARTS_IN_A_ROUND = 3
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def measure(rounds: int) -> Result:
    with running(*UPSTREAM) as upstream, tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "agents.json"
        config.write_text(json.dumps({"providers": [{"type": "a2a", "name": "a", "baseUrl": upstream.address()}]}))
        commands = {
            OURS: (OUR_PYTHON, "-m", "anya2a", "mcp", "--skills", "--config", str(config)),
            EMPTY: (OUR_PYTHON, "-m", "benchmarks.programs.empty_mcp"),
        }
        samples: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(1 + rounds):
            starts = [{name: _start(command) for name, command in commands.items()} for _ in range(_STARTS_IN_A_ROUND)]
            for name, taken in samples.items():
                taken.append(median(start[name] for start in starts))
    return Result("start", {name: taken[1:] for name, taken in samples.items()}, OURS, EMPTY, target=1.3)


def _start(command: tuple[str, ...]) -> float:
    began = time.perf_counter()
    with running(*command) as server:
        server.tell(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _HELLO}))
        reply = server.hear()
        seconds = time.perf_counter() - began
    if "serverInfo" not in json.loads(reply).get("result", {}):
        raise WrongReply(reply)
    return seconds
