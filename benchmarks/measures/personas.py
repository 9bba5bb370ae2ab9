"""Whether a card, a send and a page of tasks cost more when the database holds many personas and tasks.

One owner has them all. Cards and sends go to each persona in turn. Pages come from one that has half of the tasks.
"""

import asyncio
import itertools
import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from aiohttp import ClientSession

from benchmarks import calls, filling, load
from benchmarks.contenders import Server, agent, gateway
from benchmarks.programs.script import WrongReply, check, question
from benchmarks.results import MICROSECONDS, Limit, Result
from benchmarks.rounds import Plan, cpu_during, interleave

PERSONAS, TASKS, FEW = 10_000, 100_000, 10
#: Calls in a sample. Sends are kept few, and come last, since each stores another task.
_READS, _SENDS = 200, 50


class Host:
    """A gateway, and the calls that are measured on it."""

    def __init__(self, server: Server, names: dict[str, str]) -> None:
        self._server = server
        self._names = names
        self._turns = itertools.cycle(random.sample(list(names), len(names)))
        self.busiest, self.busiest_tasks = next(iter(names)), 0

    def cost(self, call: load.Call, count: int) -> float:
        work = partial(load.repeat, partial(call, self), f"{self._server.url}api/a2a/personas~", count)
        return cpu_during(self._server.child, work) / count

    async def card(self, session: ClientSession, prefix: str) -> None:
        persona = next(self._turns)
        async with session.get(f"{prefix}{persona}/.well-known/agent-card.json") as response:
            if (name := (await response.json())["name"]) != self._names[persona]:
                raise WrongReply(f"the card of {self._names[persona]} names {name}")

    async def page(self, session: ClientSession, prefix: str) -> None:
        page = await calls.rpc(session, prefix + self.busiest, "ListTasks", {"pageSize": FEW})
        completed = {task["id"] for task in page["tasks"] if task["status"]["state"] == calls.COMPLETED}
        if (len(completed), page["totalSize"]) != (FEW, self.busiest_tasks):
            raise WrongReply(f"a page has {len(completed)} completed tasks, of {page['totalSize']}")

    async def send(self, session: ClientSession, prefix: str, persona: str | None = None) -> None:
        text = question()
        reply = await calls.rpc(session, prefix + (persona or next(self._turns)), "SendMessage", calls.saying(text))
        check(text, True, calls.text_of(reply["message"]))


def measure(plan: Plan) -> list[Result]:
    sizes = [(FEW, FEW), (plan.sized(PERSONAS, 2 * FEW), plan.sized(TASKS, 2 * FEW))]
    operations = {"card": (Host.card, _READS), "page of ten tasks": (Host.page, _READS), "send": (Host.send, _SENDS)}
    results = []
    with agent("model") as model, ExitStack() as stack:
        hosts = {
            f"{personas:,} personas, {tasks:,} tasks": stack.enter_context(_filled(model, personas, tasks))
            for personas, tasks in sizes
        }
        small, large = hosts
        for what, operation in operations.items():
            samples = interleave({name: partial(host.cost, *operation) for name, host in hosts.items()}, plan.rounds)
            results.append(Result(f"CPU per persona's {what}", MICROSECONDS, samples, limits=[Limit(large, small, 2)]))
    return results


@contextmanager
def _filled(model: str, personas: int, tasks: int) -> Iterator[Host]:
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "log.db")
        names = asyncio.run(filling.add_personas(db, personas, "bench"))
        with gateway(None, db=str(db), models={"bench": {"baseUrl": f"{model}v1", "name": "bench"}}) as server:
            host = Host(server, names)
            host.cost(partial(Host.send, persona=host.busiest), 1)
            host.busiest_tasks = max(FEW, tasks // 2)
            others = itertools.islice(itertools.cycle(list(names)[1:]), tasks - host.busiest_tasks)
            owners = [*[host.busiest] * (host.busiest_tasks - 1), *others]
            random.shuffle(owners)
            asyncio.run(filling.copy_task(db, owners))
            yield host
