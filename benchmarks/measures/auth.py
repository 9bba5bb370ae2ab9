"""What checking a caller's token and groups, and counting and auditing its requests, adds to a relayed send's CPU."""

import secrets
import subprocess
import tempfile
import time
from contextlib import ExitStack

import jwt
from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import agent, gateway
from benchmarks.measures.send import cpu_per_send
from benchmarks.processes import OUR_PYTHON
from benchmarks.programs.script import WrongReply
from benchmarks.results import MICROSECONDS, Limit, Result
from benchmarks.rounds import Plan, interleave

NONE = "no auth"
_AUDIENCE = "bench"


def measure(plan: Plan) -> list[Result]:
    secret = secrets.token_hex(32)
    claims = {"sub": "bench", "aud": _AUDIENCE, "groups": ["team"], "exp": time.time() + 86_400}
    issuer = {"secretEnvVar": "SECRET", "audience": _AUDIENCE, "groupsClaim": "groups"}
    with agent() as upstream, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ways = {
            "API key": ({"apiKeys": True}, _make_key(folder, "0.db")),
            "JWT": ({"jwt": issuer}, jwt.encode(claims, secret)),
        }
        samplers = {NONE: cpu_per_send(stack.enter_context(gateway(upstream)))}
        for index, (name, (auth, token)) in enumerate(ways.items()):
            settings = {"auth": auth, "limits": {"requestsPerSecond": 1e6}}
            server = stack.enter_context(
                gateway(
                    upstream, db=f"{folder}/{index}.db", env={"SECRET": secret}, allow=["group:team"], server=settings
                )
            )
            load.repeat(_check_refused, server.url, 1)
            samplers[name] = cpu_per_send(server, token)
        samples = interleave(samplers, 2 * plan.rounds)  # The difference is small next to the noise.
    return [Result("CPU per send", MICROSECONDS, samples, limits=[Limit(name, NONE, 1.2) for name in ways])]


def _make_key(folder: str, db: str) -> str:
    command = (OUR_PYTHON, "-m", "anya2a", "keys", "create", "bench", "--group", "team", "--db", db)
    made = subprocess.run(command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True, check=True)
    return made.stdout.strip()


async def _check_refused(session: ClientSession, url: str) -> None:
    async with session.post(url, json=calls.envelope("ListTasks", {})) as response:
        if response.status != 401:
            raise WrongReply(f"a call with no token got HTTP {response.status}")
