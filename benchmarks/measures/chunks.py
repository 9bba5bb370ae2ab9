"""Whether the gateway's CPU grows in step with a streamed reply's length, rather than with its square."""

from functools import partial

from benchmarks import load
from benchmarks.contenders import OURS, RELAYS, UPSTREAM
from benchmarks.processes import running
from benchmarks.rounds import Result, Trial, interleave

SHORT, LONG = 2_000, 20_000


def measure(rounds: int) -> Result:
    with running(*UPSTREAM) as upstream, running(*RELAYS[OURS], upstream.address()) as gateway:
        url = gateway.address()
        trials = {
            f"{OURS}, {chunks:,} chunks": Trial(
                gateway, partial(load.repeat, partial(load.stream, chunks=chunks), url), first_batch=1
            )
            for chunks in (LONG, SHORT)
        }
        samples = interleave(trials, rounds)
    long, short = trials
    return Result("reply", samples, long, short, target=12)
