"""Ways to load a server with calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import uvloop
from aiohttp import ClientError, ClientSession, ClientTimeout, TCPConnector

from benchmarks import calls
from benchmarks.processes import PATIENCE
from benchmarks.programs.script import RELEASE, WrongReply, question

T = TypeVar("T")
Call = Callable[[ClientSession, str], Awaitable[object]]

#: Streams that `hold` opens at a time.
_OPENING = 16
_FIRST_CHUNK_SECONDS = 20


def run(work: Callable[[ClientSession], Awaitable[T]], token: str | None = None) -> T:
    """Whatever goes wrong with a call is a `WrongReply`."""
    headers = {"A2A-Version": "1.0"} | ({"Authorization": f"Bearer {token}"} if token else {})

    async def main() -> T:
        connector = TCPConnector(limit=0)
        session = ClientSession(headers=headers, connector=connector, timeout=ClientTimeout(), read_bufsize=2**20)
        async with asyncio.timeout(PATIENCE), session:
            return await work(session)

    try:
        return uvloop.run(main())
    except (ClientError, ExceptionGroup, LookupError, TimeoutError, ValueError) as error:
        raise WrongReply(repr(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)) from error


def repeat(call: Call, url: str, count: int, *, connections: int = 1, token: str | None = None) -> list[float]:
    """Make `count` calls, each connection starting its next when its last is answered. Returns the seconds of each."""
    left, seconds = iter(range(count)), []

    async def caller(session: ClientSession) -> None:
        for _ in left:
            began = time.perf_counter()
            await call(session, url)
            seconds.append(time.perf_counter() - began)

    run(lambda session: asyncio.gather(*[caller(session) for _ in range(connections)]), token)
    return seconds


def hold(url: str, upstream: str, tasks: int, meanwhile: Callable[[], T], *, subscribers: int = 0, **terms: int) -> T:
    """Open a stream for each task, and call `meanwhile` once all have a first chunk. Then read them all to the end.

    The agent holds its replies until then, so a relay that gathers a stream before passing it on fails.
    """

    async def main(session: ClientSession) -> T:
        opening = asyncio.Semaphore(_OPENING)

        async def begin(method: str, params: calls.Json, text: str) -> tuple[str, str]:
            async with opening, asyncio.timeout(_FIRST_CHUNK_SECONDS):
                task_id = asyncio.get_running_loop().create_future()
                streams.create_task(
                    calls.follow(session, url, calls.envelope(method, params), text, task_id.set_result)
                )
                return await task_id, text

        async with asyncio.TaskGroup() as streams:
            texts = [question(held=True, **terms) for _ in range(tasks)]
            begun = await asyncio.gather(*[begin("SendStreamingMessage", calls.saying(text), text) for text in texts])
            joined = [begun[index % tasks] for index in range(subscribers)]
            await asyncio.gather(*[begin("SubscribeToTask", {"id": task_id}, text) for task_id, text in joined])
            found = await asyncio.to_thread(meanwhile)
            async with session.get(upstream + RELEASE) as response:
                response.raise_for_status()
        return found

    return run(main)
