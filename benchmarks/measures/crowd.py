"""What the gateway takes to hold 10,000 streams open, and then to finish them all at once."""

import resource
import time

from benchmarks import calls, load
from benchmarks.contenders import agent, gateway
from benchmarks.results import MIB, MILLISECONDS, SECONDS, Result
from benchmarks.rounds import Plan, columns, cpu_during, interleave

STREAMS = 10_000
#: Long enough to take in a heartbeat on every stream.
_QUIET_SECONDS = 10
_SPARE_FILES = 200


def measure(plan: Plan) -> list[Result]:
    # A task takes a descriptor to the agent too. Where the system allows too few, some streams share a task.
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_FILES
    streams = min(plan.sized(STREAMS), files * 2 // 3)
    tasks = min(streams, files - streams)
    with agent() as upstream:
        sampler = {f"on {tasks:,} tasks": lambda: _crowd(upstream, streams, tasks)}
        memory, cpu, latency, ending = columns(interleave(sampler, plan.long_rounds, warm_up=False))
    title = f"{streams:,} open streams"
    return [
        Result(f"{title}: memory", MIB, memory),
        Result(f"{title}: CPU per idle second", MILLISECONDS, cpu),
        Result(f"{title}: mean latency of a send", MILLISECONDS, latency),
        Result(f"{title}: time to finish them all", SECONDS, ending),
    ]


def _crowd(upstream: str, streams: int, tasks: int) -> tuple[float, ...]:
    with gateway(upstream) as (child, url):

        def meanwhile() -> tuple[float, ...]:
            child.settle()
            cpu = cpu_during(child, lambda: time.sleep(_QUIET_SECONDS)) / _QUIET_SECONDS
            seconds = load.repeat(calls.send, url, 100)
            return child.memory(), cpu, sum(seconds) / len(seconds), time.perf_counter()

        *figures, released = load.hold(url, upstream, tasks, meanwhile, subscribers=streams - tasks, chunks=2)
        return *figures, time.perf_counter() - released
