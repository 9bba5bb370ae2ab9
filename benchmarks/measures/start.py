"""The time from starting a relay to its first relayed reply, and its resident memory once it is idle after that."""

import time
from functools import partial

from benchmarks import calls, load
from benchmarks.contenders import LEGACY, LITELLM, LITELLM_TUNED, TUNED, Start, agent, relays
from benchmarks.results import MIB, MILLISECONDS, Comparison, Goal, Result
from benchmarks.rounds import Plan, columns, interleave


def measure(plan: Plan) -> list[Result]:
    starts, absent = relays(LITELLM_TUNED, TUNED, LEGACY)
    with agent() as upstream:
        samplers = {name: partial(_start, start, upstream) for name, start in starts.items()}
        memory, seconds = columns(interleave(samplers, plan.rounds, absent))
    return [
        Comparison("Idle memory", MIB, memory, goals=[Goal([LITELLM], 6, 10)], absent=absent),
        Comparison("Start-up time", MILLISECONDS, seconds, goals=[Goal([LITELLM], 15, 40)], absent=absent),
    ]


def _start(start: Start, upstream: str) -> tuple[float, float]:
    began = time.perf_counter()
    with start(upstream) as (child, url):
        load.repeat(calls.send, url, 1)
        seconds = time.perf_counter() - began
        child.settle()
        return child.memory(), seconds
