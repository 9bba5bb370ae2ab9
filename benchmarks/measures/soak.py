"""Whether the gateway's memory levels off over very many requests: blocking sends and short streams, in turn."""

import itertools
from functools import partial

from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.contenders import agent, gateway
from benchmarks.measures.send import CONNECTIONS
from benchmarks.results import MIB, Limit, Result
from benchmarks.rounds import Plan

_MARKS = 10
#: Requests on one set of connections.
_BATCH = 10_000


def measure(plan: Plan) -> list[Result]:
    kinds = itertools.cycle([calls.send, partial(calls.stream, chunks=3)])
    step, samples = max(1, plan.sized(plan.requests) // _MARKS), {}

    async def call(session: ClientSession, url: str) -> None:
        await next(kinds)(session, url)

    with agent() as upstream, gateway(upstream) as (child, url):
        for mark in range(1, _MARKS + 1):
            for done in range(0, step, _BATCH):
                load.repeat(call, url, min(_BATCH, step - done), connections=CONNECTIONS)
            child.settle()
            samples[f"after {mark * step:,}"] = [child.memory()]
    marks = list(samples)
    return [Result("Memory over many requests", MIB, samples, limits=[Limit(marks[-1], marks[_MARKS // 2 - 1], 1.05)])]
