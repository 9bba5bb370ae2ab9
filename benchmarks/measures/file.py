"""What a fresh gateway takes to relay a large file part to the agent, which sends it back."""

import base64
import os
from functools import partial

from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import agent, gateway
from benchmarks.programs.script import WrongReply, question
from benchmarks.results import MIB, MILLISECONDS, Limit, Result
from benchmarks.rounds import Plan, columns, cpu_during, interleave

BYTES = 20_000_000
TRIP, SIZE = "there and back", "the file itself"


def measure(plan: Plan) -> list[Result]:
    size = plan.sized(BYTES)
    send = partial(_send, raw=base64.b64encode(os.urandom(size)).decode())
    with agent() as upstream:
        sampler = {TRIP: partial(_relay, upstream, send)}
        cpu, peak, kept = columns(interleave(sampler, plan.rounds, warm_up=False))
    title = f"A {size / 1e6:g} MB file part"
    return [
        Result(f"{title}: CPU", MILLISECONDS, cpu),
        Result(f"{title}: peak memory added", MIB, peak | {SIZE: [size] * plan.rounds}, [Limit(TRIP, SIZE, 6, 3)]),
        Result(f"{title}: memory kept afterwards", MIB, kept),
    ]


def _relay(upstream: str, send: load.Call) -> tuple[float, ...]:
    with gateway(upstream) as (child, url):
        load.repeat(calls.send, url, 1)
        before = child.memory()
        cpu = cpu_during(child, lambda: load.repeat(send, url, 1))
        return cpu, child.memory(peak=True) - before, child.memory() - before


async def _send(session: ClientSession, url: str, raw: str) -> None:
    text = question()
    params = calls.saying(text, {"raw": raw, "mediaType": "application/octet-stream"})
    task = (await calls.rpc(session, url, "SendMessage", params))["task"]
    calls.check_task(text, task)
    if [part["raw"] for artifact in task["artifacts"] for part in artifact["parts"] if "raw" in part] != [raw]:
        raise WrongReply("the file did not come back as it was sent")
