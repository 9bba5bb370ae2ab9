"""CPU per call of a client library, one call at a time on a connection that stays open."""

from contextlib import ExitStack
from functools import partial

from benchmarks.contenders import CLIENTS, OURS, SDK, UPSTREAM
from benchmarks.processes import Child, running
from benchmarks.programs.orders import DONE
from benchmarks.programs.script import WrongReply
from benchmarks.rounds import Result, Trial, interleave


def measure(rounds: int) -> Result:
    with ExitStack() as stack:
        upstream = stack.enter_context(running(*UPSTREAM)).address()
        trials = {}
        for name, command in CLIENTS.items():
            client = stack.enter_context(running(*command, upstream))
            _order(client, 1)  # Or the warm-up would count its imports.
            trials[name] = Trial(client, partial(_order, client), first_batch=64)
        samples = interleave(trials, rounds)
    return Result("call", samples, OURS, SDK, target=1 / 4)


def _order(client: Child, calls: int) -> None:
    client.tell(str(calls))
    if (outcome := client.hear()) != DONE:
        raise WrongReply(outcome)
