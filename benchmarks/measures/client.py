"""CPU per call of a client library, one call at a time on a connection that stays open."""

from contextlib import ExitStack
from functools import partial

from benchmarks.contenders import OURS, SDK, TUNED, UNTRACED, agent, program
from benchmarks.processes import OUR_PYTHON, PEER_PYTHON, Child, running
from benchmarks.programs.orders import DONE
from benchmarks.programs.script import WrongReply
from benchmarks.results import MICROSECONDS, Comparison, Goal, Result
from benchmarks.rounds import CpuPerOperation, Plan, interleave

#: Each takes the agent's URL, and then its orders as `programs.orders` describes.
CLIENTS = {
    OURS: program(OUR_PYTHON, "anya2a_client"),
    SDK: program(PEER_PYTHON, "sdk_client"),
    TUNED: (*UNTRACED, *program(PEER_PYTHON, "sdk_client", "--tuned")),
}


def measure(plan: Plan) -> list[Result]:
    with ExitStack() as stack:
        upstream = stack.enter_context(agent())
        samplers = {}
        for name, command in CLIENTS.items():
            client = stack.enter_context(running(*command, upstream))
            _order(client, 1)  # Or the warm-up would count its imports.
            samplers[name] = CpuPerOperation(client, partial(_order, client), first_batch=64)
        samples = interleave(samplers, plan.rounds)
    return [Comparison("CPU per call of the client library", MICROSECONDS, samples, goals=[Goal([SDK], 5, 7)])]


def _order(client: Child, calls: int) -> None:
    client.tell(str(calls))
    if (outcome := client.hear()) != DONE:
        raise WrongReply(outcome)
