"""A turn that changes process before its remote agent has confirmed the message."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from anya2a import Retry, State
from anya2a._backends.remote import RemoteAgent
from anya2a._backends.replicas import ReplicatedAgent
from anya2a._client.options import Options
from anya2a._model.interfaces import Traits
from tests.faults.agent import Agent
from tests.support.hubs import ended, opened, say, source, text_of, until


class Slow(Agent):
    """While it `holds`, it confirms no message. It acts on one all the same if that is "reply"."""

    holds, held = None, False
    #: So many messages have their connections cut.
    cuts = 0

    async def handle(self, request):
        if self.cuts and b"SendStreamingMessage" in await request.read():
            self.cuts -= 1
            request.transport.abort()
            raise asyncio.CancelledError
        if self.holds == "request" and b"SendStreamingMessage" in await request.read():
            await self._hold()
        return await super().handle(request)

    async def _stream(self, request, envelope, task):
        if self.holds == "reply":
            await self._hold()
        return await super()._stream(request, envelope, task)

    async def _hold(self):
        self.held = True
        await asyncio.Event().wait()


@asynccontextmanager
async def slow(honours_keys=True):
    agent = Slow(honours_keys)
    await agent.open()
    try:
        yield agent
    finally:
        await agent.close()


def served(*agents):
    options = [Options(url=each.url, retry=Retry(count=0)) for each in agents]

    def build():
        return ReplicatedAgent(options, RemoteAgent) if options[1:] else RemoteAgent(options[0])

    return source("a", build, Traits(resumes=True), "the agent")


async def left_unconfirmed(db, agents, holds, text, **options):
    async def is_held():
        return any(each.held for each in agents)

    for agent in agents:
        agent.holds = holds
    async with opened(db, served(*agents)) as tasks:
        task = await tasks.send(say(text, wait=False, **options))
        await until(is_held)
        await tasks.hub.scheduler.drain(0)
    for agent in agents:
        agent.holds = None
    return task.id


async def carried_on(db, agents, task_id):
    async with opened(db, served(*agents), recover=True) as tasks:
        return await ended(tasks, task_id)


@pytest.mark.parametrize("cuts", [0, 1])
@pytest.mark.parametrize("context", [None, "chosen"])
@pytest.mark.parametrize("holds", ["request", "reply"])
async def test_a_message_is_sent_again_to_an_agent_that_honours_keys(tmp_path, holds, context, cuts):
    async with slow() as agent:
        task_id = await left_unconfirmed(tmp_path / "db", [agent], holds, "x count 2", context=context)
        agent.cuts = cuts
        task = await carried_on(tmp_path / "db", [agent], task_id)
    assert (task.status.state, text_of(task), agent.acted) == (State.COMPLETED, "0 1 ", {"x count 2": 1})


@pytest.mark.parametrize("holds", ["request", "reply"])
async def test_an_answer_is_sent_again_too(tmp_path, holds):
    async with slow() as agent:
        async with opened(tmp_path / "db", served(agent)) as tasks:
            asked = await tasks.send(say("x ask"))
        await left_unconfirmed(tmp_path / "db", [agent], holds, "tea", task=asked.id)
        task = await carried_on(tmp_path / "db", [agent], asked.id)
    assert (text_of(task), agent.acted) == ("Let me see. You chose tea.", {"x ask": 1, "tea": 1})


async def test_the_repeat_waits_for_an_agent_that_is_away(tmp_path):
    async with slow() as agent:
        task_id = await left_unconfirmed(tmp_path / "db", [agent], "reply", "x count 2")
        await agent.close()
        async with opened(tmp_path / "db", served(agent), recover=True) as tasks:

            async def says_why():
                return (await tasks.hub.log.task(task_id)).head > 2

            await until(says_why)
            await agent.open()
            task = await ended(tasks, task_id)
    assert (task.status.state, text_of(task), agent.acted) == (State.COMPLETED, "0 1 ", {"x count 2": 1})


async def test_the_repeat_goes_to_the_replica_that_may_have_the_message(tmp_path):
    async with slow() as one, slow() as two:
        task_id = await left_unconfirmed(tmp_path / "db", [one, two], "reply", "x count 2")
        task = await carried_on(tmp_path / "db", [two, one] if one.held else [one, two], task_id)
    assert (text_of(task), one.acted + two.acted) == ("0 1 ", {"x count 2": 1})


@pytest.mark.parametrize("replicas", [1, 2])
async def test_an_agent_that_ignores_keys_is_sent_nothing_again(tmp_path, replicas):
    async with slow(honours_keys=False) as one, slow(honours_keys=False) as two:
        agents = [one, two][:replicas]
        task_id = await left_unconfirmed(tmp_path / "db", agents, "reply", "x count 2")
        task = await carried_on(tmp_path / "db", agents, task_id)
    assert (task.status.state, one.acted + two.acted) == (State.FAILED, {"x count 2": 1})
    assert task.status.message.text.startswith("Outcome unknown")
