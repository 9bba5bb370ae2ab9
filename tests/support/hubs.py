"""Hubs and gateways inside the test's own process."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from anya2a._backends.function import FunctionAgent
from anya2a._backends.remote import RemoteAgent
from anya2a._client.options import Options
from anya2a._hub.run import Hosted
from anya2a._model.content import Message, TextPart
from anya2a._model.task import Send
from tests.agents.samples import scripted
from tests.support.processes import ROOT

SCRIPTED = f"{ROOT}/tests/agents/samples.py:scripted"
ECHO = f"{ROOT}/tests/agents/samples.py:echo"


def function(work=scripted, name="a", definition="one", **options):
    return Hosted(name, FunctionAgent(work), definition, **options)


def remote(url, **options):
    return Hosted("a", RemoteAgent(Options(url=url)), url, **options)


def say(text, task=None, context=None, **options):
    return Send(Message((TextPart(text),), "user", "", task, context), **options)


def text_of(task):
    return "".join(artifact.text for artifact in task.artifacts)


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
