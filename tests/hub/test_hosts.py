"""A conversation that lives on one host's disk stays there, whichever replica its messages reach."""

import asyncio

import pytest

from anya2a import State
from anya2a._backends.function.agent import FunctionAgent
from anya2a._model.fold import fold
from anya2a._model.interfaces import Traits
from tests.agents.samples import scripted
from tests.support.databases import sql
from tests.support.hubs import ended, freeze, opened, say, source, text_of, until


def host(db, name, recover=True, **options):
    async def work(turn):
        await turn.write(f"{name}: ")
        return await scripted(turn)

    return opened(db, source("a", lambda: FunctionAgent(work), Traits(host_bound=True), name), recover, **options)


async def test_each_message_is_run_where_its_conversation_began(either_db):
    async with host(either_db, "east") as east, host(either_db, "west") as west:
        context = (await east.send(say("hello"))).context_id
        opening, *updates = [event async for event in west.stream(say("count 3", context=context))]
        assert text_of(fold(updates, opening)) == "east: 0 1 2 "
        for script, answer in (("ask", "east: east: You chose red."), ("wait-for-answer", "east: You said red.")):
            asked = await west.send(say(script, context=context))
            assert text_of(await west.send(say("red", task=asked.id))) == answer
        held = await west.send(say("hold", context=context, wait=False))
        assert (await west.cancel(held.id)).status.state is State.CANCELED
        assert text_of(await west.send(say("hello"))) == "west: hello"
        assert sql(either_db, "SELECT * FROM leases WHERE holder > 'offer'") == []


async def test_a_conversation_begun_on_two_hosts_at_once_settles_on_one(either_db):
    async with host(either_db, "east", lease=4) as east, host(either_db, "west", lease=4) as west:
        for context in "abcde":
            first, second = await asyncio.gather(*(each.send(say("hi", context=context)) for each in (east, west)))
            assert text_of(first) == text_of(second) != ""


@pytest.mark.parametrize("answers", [False, True])
async def test_a_message_that_no_host_takes_fails_plainly_and_is_never_run(either_db, answers):
    async with host(either_db, "east") as east:
        asked = await east.send(say("ask"))
    async with host(either_db, "west", recover=False, lease=0.3) as west:
        task = await west.send(say("red", asked.id if answers else None, asked.context_id))
    assert task.status.state is State.FAILED
    assert task.status.message.text.startswith("This conversation is kept on another host")
    async with host(either_db, "east") as east:
        assert text_of(await east.send(say("back", context=asked.context_id))) == "east: back"
        assert "red" not in text_of(await ended(east, task.id))


async def test_a_sender_is_told_when_the_other_host_dies_in_the_turn(either_db):
    async with host(either_db, "east") as east, host(either_db, "west") as west:
        context = (await east.send(say("hello"))).context_id
        sending = asyncio.create_task(west.send(say("hold", context=context)))

        async def running():
            return sql(either_db, "SELECT id FROM tasks WHERE state = 'working'")

        await until(running)
        await freeze(east, either_db)
        status = (await sending).status
        assert (status.state, "interrupted" in status.message.text) == (State.UNKNOWN, True)
        await east.hub.scheduler.drain(0)
