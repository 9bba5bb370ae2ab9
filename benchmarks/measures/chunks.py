"""Whether the gateway's CPU grows in step with a streamed reply's length, rather than with its square."""

from benchmarks.contenders import agent, gateway
from benchmarks.measures.events import cpu_per_reply
from benchmarks.results import MILLISECONDS, Limit, Result
from benchmarks.rounds import Plan, interleave

SHORT = 2_000


def measure(plan: Plan) -> list[Result]:
    lengths = plan.sized(SHORT), 10 * plan.sized(SHORT)
    with agent() as upstream, gateway(upstream) as server:
        samples = interleave({f"{chunks:,} chunks": cpu_per_reply(server, chunks) for chunks in lengths}, plan.rounds)
    short, long = samples
    return [Result("CPU per streamed reply", MILLISECONDS, samples, limits=[Limit(long, short, 12)])]
