"""What waiting tasks cost: the gateway that made them, and one that is started on its log. Half ask, and half sleep."""

import tempfile
import time
from functools import partial

from aiohttp import ClientSession

from benchmarks import calls, load
from benchmarks.engines import DBOS, await_suspension, embedded, expect, say, serving
from benchmarks.measures.send import CONNECTIONS
from benchmarks.processes import WORKFLOW_PYTHON, Child
from benchmarks.programs.script import WrongReply
from benchmarks.results import MIB, OURS, PERCENT_OF_CORE, Ceiling, Result
from benchmarks.rounds import Plan, columns, cpu_during

TASKS, DBOS_TASKS = 100_000, 1_000
#: Pairs of tasks to a batch, which must not outlast the patience for one.
_BATCH = 5_000
_QUIET_SECONDS = 10


def measure(plan: Plan) -> list[Result]:
    pairs, few = plan.sized(TASKS // 2), plan.sized(DBOS_TASKS)
    made, restarted = f"{OURS}, {2 * pairs:,} that it made", f"{OURS}, {2 * pairs:,} after a restart"
    samples = {}
    with tempfile.TemporaryDirectory(prefix="anya2a-bench-") as folder:
        with serving("waits", folder) as (child, url):
            asking = load.run(partial(_pair, url=url))  # So that what it loads late is in the empty gateway too.
            await_suspension(folder)
            empty = child.memory()
            samples[f"{OURS}, empty"] = [_cost(child, empty)]
            for done in range(1, pairs, _BATCH):
                load.repeat(_pair, url, min(_BATCH, pairs - done), connections=CONNECTIONS)
            await_suspension(folder)
            samples[made] = [_cost(child, empty)]
        with serving("waits", folder) as (child, url):
            load.run(partial(_check, url=url, pairs=pairs, asking=asking))
            samples[restarted] = [_cost(child, empty)]
    with embedded(WORKFLOW_PYTHON, "dbos_workflows", "--waiting") as ([child], leave_waiting):
        leave_waiting(1, 0)
        empty = child.memory()
        for _ in range(few - 1):
            leave_waiting(1, 0)
        samples[f"{DBOS}, {few:,}"] = [_cost(child, empty)]
    memory, cpu = columns(samples)
    del memory[f"{OURS}, empty"]
    return [
        Result("Memory added by waiting tasks", MIB, memory, ceilings=[Ceiling(row, 20) for row in (made, restarted)]),
        Result("CPU with waiting tasks", PERCENT_OF_CORE, cpu, ceilings=[Ceiling(row, 1) for row in (made, restarted)]),
    ]


async def _pair(session: ClientSession, url: str) -> str:
    """Begin a task that sleeps and one that asks. Returns the id of the second."""
    await calls.rpc(session, url, "SendMessage", calls.saying("sleep") | {"configuration": {"returnImmediately": True}})
    return (await say(session, url, "ask"))["id"]


async def _check(session: ClientSession, url: str, pairs: int, asking: str) -> None:
    """All of them still wait, and the oldest question can be answered."""
    for state in ("TASK_STATE_WORKING", "TASK_STATE_INPUT_REQUIRED"):
        listed = await calls.rpc(session, url, "ListTasks", {"status": state, "pageSize": 1})
        if listed["totalSize"] != pairs:
            raise WrongReply(f"{listed['totalSize']} tasks are in {state}, and not {pairs}")
    expect(await say(session, url, "yes", asking), "yes")


def _cost(child: Child, empty: int) -> tuple[float, float]:
    child.settle()
    cpu = cpu_during(child, lambda: time.sleep(_QUIET_SECONDS)) / _QUIET_SECONDS
    return child.memory() - empty, cpu
