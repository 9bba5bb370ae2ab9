"""What a relayed blocking send costs: CPU under load, and the time that one caller waits."""

from functools import partial
from statistics import median

from benchmarks import calls, load
from benchmarks.contenders import FLOOR, Server, floor, lineup
from benchmarks.results import MICROSECONDS, MILLISECONDS, OURS, Comparison, Limit, Result
from benchmarks.rounds import CpuPerOperation, Plan, interleave

CONNECTIONS = 16


def cpu_per_send(server: Server, token: str | None = None) -> CpuPerOperation:
    work = partial(load.repeat, calls.send, server.url, connections=CONNECTIONS, token=token)
    return CpuPerOperation(server.child, work, first_batch=4 * CONNECTIONS)


def measure(plan: Plan) -> list[Result]:
    with lineup() as (upstream, servers, absent), floor(upstream) as servers[FLOOR]:
        for server in servers.values():
            load.repeat(calls.send, server.url, 1)  # Or what it loads late would cut the warm-up short.
        cpu = interleave({name: cpu_per_send(server) for name, server in servers.items()}, plan.rounds, absent)
        waits = {name: partial(_latency, servers[name], plan.sized(50)) for name in cpu}
        latency = interleave(waits, plan.rounds, absent, warm_up=False)
    limits = [Limit(OURS, FLOOR, 1.6, 1.25)]
    return [
        Comparison(f"CPU per send, {CONNECTIONS} connections", MICROSECONDS, cpu, limits, absent=absent),
        Comparison("Latency of a send, 1 connection", MILLISECONDS, latency, absent=absent),
    ]


def _latency(server: Server, count: int) -> float:
    seconds = load.repeat(calls.send, server.url, count)
    server.child.settle()
    return median(seconds)
