"""Hubs and gateways inside the test's own process."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from anya2a._backends.function.agent import FunctionAgent
from anya2a._backends.remote import RemoteAgent
from anya2a._client.options import Options as RemoteOptions
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.sources import Source
from anya2a._hub.scheduler import Options
from anya2a._model.access import Access, Principal
from anya2a._model.content import Message, TextPart
from anya2a._model.fold import fold
from anya2a._model.interfaces import Traits
from anya2a._model.task import ArtifactUpdate, Send
from anya2a._wiring.hub import open_hub
from tests.agents.samples import scripted
from tests.support.databases import sql
from tests.support.processes import ROOT

SCRIPTED = f"{ROOT}/tests/agents/samples.py:scripted"
ECHO = f"{ROOT}/tests/agents/samples.py:echo"


def source(name, build, traits, definition, **options):
    hosted = Hosted(id=name, build=build, traits=traits, definition=definition, project=definition, **options)
    return Source(name.partition("/")[0], Access(), hosted)


def function(work=scripted, name="a", definition="one", **options):
    return source(name, lambda: FunctionAgent(work), Traits(in_order=True), definition, **options)


def remote(url, **options):
    traits = Traits(resumes=True, stops_at_once=True)
    return source("a", lambda: RemoteAgent(RemoteOptions(url=url)), traits, url, **options)


def say(text, task=None, context=None, **options):
    return Send(Message((TextPart(text),), "user", "", task, context), **options)


def tasks_of(hub, agent, owner="local", **options):
    return hub.as_(Principal(owner)).tasks(agent, **options)


def text_of(task):
    return "".join(artifact.text for artifact in task.artifacts)


@asynccontextmanager
async def opened(db, agent=None, recover=False, **options):
    async with open_hub(db, [agent or function()], Options(recover=recover, **options)) as hub:
        tasks = tasks_of(hub, "a")
        tasks.hub = hub
        yield tasks


async def begun(tasks, text):
    events = tasks.stream(say(text))
    async for event in events:
        if isinstance(event, ArtifactUpdate):
            await events.aclose()
            return event.task_id
    raise AssertionError("the agent wrote nothing")


async def ended(tasks, task_id):
    opening, *updates = [event async for event in tasks.watch(task_id)]
    return fold(updates, opening)


async def freeze(tasks, db):
    """Make a hub look as if its process had gone to sleep: its lease runs out and is not renewed."""
    tasks.hub.scheduler.lease._asked, tasks.hub.scheduler.lease._length = 0, 2**60
    sql(db, "UPDATE leases SET expires = 0")
    await until(tasks.hub.log.due)


async def until(check, seconds=20):
    """The first true value of an async check."""
    async with asyncio.timeout(seconds):
        while not (value := await check()):
            await asyncio.sleep(0.01)
    return value


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        task = asyncio.create_task(server.serve([listener]))
        while not server.started:
            assert not task.done()
            await asyncio.sleep(0.005)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            await task
