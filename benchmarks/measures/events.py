"""CPU per streamed event: paced as a language model's are, and in a burst."""

from functools import partial

from benchmarks import calls, load
from benchmarks.contenders import LITELLM, SDK, TUNED, Server, lineup
from benchmarks.results import MICROSECONDS, Comparison, Goal, Result
from benchmarks.rounds import CpuPerOperation, Plan, interleave

STREAMS, EVENTS, PAUSE_MS = 50, 40, 50
BURST = 500


def measure(plan: Plan) -> list[Result]:
    streams, burst = plan.sized(STREAMS), plan.sized(BURST)
    with lineup(TUNED) as (upstream, servers, absent):
        warm_ups = {name: partial(_paced, server, upstream, 4, 4) for name, server in servers.items()}
        able = interleave(warm_ups, 0, absent)
        samplers = {name: partial(_paced, servers[name], upstream, streams, EVENTS) for name in able}
        paced = interleave(samplers, plan.rounds, absent, warm_up=False)
        replies = interleave({name: cpu_per_reply(servers[name], burst) for name in paced}, plan.rounds, absent)
    bursts = {name: [seconds / burst for seconds in taken] for name, taken in replies.items()}
    rivals, pace = [LITELLM, SDK], f"{streams} streams, {PAUSE_MS} ms apart"
    return [
        Comparison(f"CPU per paced event, {pace}", MICROSECONDS, paced, goals=[Goal(rivals, 3.5, 5)], absent=absent),
        Comparison(f"CPU per event in a burst of {burst}", MICROSECONDS, bursts, absent=absent),
    ]


def cpu_per_reply(server: Server, chunks: int) -> CpuPerOperation:
    work = partial(load.repeat, partial(calls.stream, chunks=chunks), server.url)
    return CpuPerOperation(server.child, work, first_batch=1)


def _paced(server: Server, upstream: str, streams: int, events: int) -> float:
    """Counted from when every stream is open, since `send` measures what it costs to start a task."""

    def settled_cpu() -> float:
        server.child.settle()
        return server.child.cpu()

    before = load.hold(server.url, upstream, streams, settled_cpu, chunks=1 + events, pause=PAUSE_MS)
    return (settled_cpu() - before) / (streams * events)
