"""The resident memory of a fresh relay that holds streams open, each to a task of its own whose agent is silent."""

from functools import partial

from benchmarks import calls, load
from benchmarks.contenders import LEGACY, LITELLM_TUNED, SDK, SDK_SQLITE, TUNED, Start, agent, relays
from benchmarks.results import KIB, MIB, Comparison, Goal, Result
from benchmarks.rounds import Plan, columns, interleave

STREAMS = 2_000


def measure(plan: Plan) -> list[Result]:
    streams = plan.sized(STREAMS)
    starts, absent = relays(LITELLM_TUNED, TUNED, LEGACY, SDK_SQLITE)  # Each would add most of a minute.
    with agent() as upstream:
        samplers = {name: partial(_memory, start, upstream, streams) for name, start in starts.items()}
        whole, each = columns(interleave(samplers, plan.long_rounds, absent, warm_up=False))
    return [
        Comparison(f"Memory with {streams:,} idle streams", MIB, whole, goals=[Goal([SDK], 2.5, 5)], absent=absent),
        Comparison("Memory added by each idle stream", KIB, each, absent=absent),
    ]


def _memory(start: Start, upstream: str, streams: int) -> tuple[float, float]:
    with start(upstream) as (child, url):

        def settled_memory() -> int:
            child.settle()
            return child.memory()

        load.repeat(calls.stream, url, 1)
        before = settled_memory()
        holding = load.hold(url, upstream, streams, settled_memory, chunks=2)
    return holding, (holding - before) / streams
