"""The kinds of task that callers make, and each one's share of the load."""

import asyncio
from functools import partial

from tests.faults.visit import ENDED
from tests.support.standin import counted


def _count(visit, agent, chunks):
    visit.agent, visit.message, visit.whole = agent, f"{visit.name} count {chunks}", counted(chunks)


async def _send(visit, dice, webhook):
    _count(visit, "keyed", 1)
    await visit.send()


async def _repeat(visit, dice, webhook):
    """At two replicas at once, and again when the task has ended."""
    _count(visit, "keyed", 2)
    await asyncio.gather(*map(visit.send, dice.sample(range(3), 2)))
    await visit.send()


async def _stream(agent, visit, dice, webhook):
    _count(visit, agent, dice.randint(1, 6))
    visit.webhook = webhook if dice.random() < 0.2 else None
    await visit.stream(detach=dice.random() < 0.25)
    await visit.follow()


async def _question(visit, dice, webhook):
    visit.agent, visit.message = "keyed", f"{visit.name} ask"
    visit.whole = f"Let me see. You chose {visit.name} tea."
    await visit.stream()
    await visit.follow()
    if visit.state == "input-required":
        await visit.answer(f"{visit.name} tea")
        await visit.follow()


async def _orchestrate(visit, dice, webhook):
    """The longer sleep and the longer wait for the answer have the function suspended, and replayed at any replica."""
    visit.agent, visit.message = "orchestrator", f"{visit.name} {dice.choice([0.1, 2])}"
    await visit.stream()
    await visit.follow()
    if visit.state == "input-required":
        visit.whole = f"0 1 [paid] {visit.said} yes [paid]"
        await asyncio.sleep(dice.choice([0, 1]))
        await visit.answer("yes")
        await visit.follow()


async def _converse(visit, dice, webhook):
    visit.agent, visit.message, visit.whole = "persona", visit.name, "The clerk said [paid]"
    await visit.stream()
    await visit.follow()


async def _cancel(visit, dice, webhook):
    if dice.random() < 0.5:
        _count(visit, "keyed", 10)
    else:
        visit.agent, visit.message = "orchestrator", f"{visit.name} 0"
    await visit.stream(detach=True)
    await asyncio.sleep(dice.uniform(0, 0.4))
    told = await visit.cancel()
    await visit.follow(until=ENDED)
    assert told == visit.state, f"its cancel said {told}, and its stream {visit.state}"


CANCELED = "canceled by its caller"
#: With the share of each, in percent.
KINDS = {
    "blocking send": (78, _send),
    "stream": (6, partial(_stream, "keyed")),
    "send repeated at two replicas": (3, _repeat),
    "question and answer": (2, _question),
    "durable orchestrator": (3, _orchestrate),
    "persona": (2, _converse),
    CANCELED: (2, _cancel),
    "agent that ignores keys": (2, partial(_stream, "unkeyed")),
    "function that is not durable": (2, partial(_stream, "plain")),
}
