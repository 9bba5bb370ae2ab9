"""CPU per blocking send through a relay. anya2a writes its SQLite log; the SDK keeps its tasks in memory."""

from contextlib import ExitStack
from functools import partial

from benchmarks import load
from benchmarks.contenders import OURS, RELAYS, SDK, UPSTREAM
from benchmarks.processes import running
from benchmarks.rounds import Result, Trial, interleave

CONNECTIONS = 16


def measure(rounds: int) -> Result:
    with ExitStack() as stack:
        upstream = stack.enter_context(running(*UPSTREAM)).address()
        trials = {}
        for name, command in RELAYS.items():
            relay = stack.enter_context(running(*command, upstream))
            work = partial(load.repeat, load.send, relay.address(), connections=CONNECTIONS)
            trials[name] = Trial(relay, work, first_batch=4 * CONNECTIONS)
        samples = interleave(trials, rounds)
    return Result("send", samples, OURS, SDK, target=1 / 5)
