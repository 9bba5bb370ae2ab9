"""The blocking twin of `Connection`. It runs one on an event loop in a thread of its own."""

import asyncio
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Self

from anya2a._api.connection import Connection, Stream
from anya2a._api.loop import BackgroundLoop
from anya2a._model.answer import Event, Reply
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Content, Message
from anya2a._model.task import State

#: Events read ahead of a slow consumer. Past this the stream waits for it.
_READ_AHEAD = 256


class SyncStream:
    """The events of one turn. Leaving it early only detaches: the task goes on."""

    def __init__(self, connection: "SyncConnection", loop: BackgroundLoop, stream: Stream) -> None:
        self._connection = connection  # Which closes once nothing refers to it.
        self._loop = loop
        self._stream = stream
        self._queue: asyncio.Queue[Event | Exception | None] = asyncio.Queue(_READ_AHEAD)
        self._ready: deque[Event | Exception | None] = deque()
        self._detach: weakref.finalize[Any, Any] | None = None

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        if not self._ready:
            self._loop.run(self._fill())
        item = self._ready.popleft()
        if isinstance(item, Event):
            return item
        self._ready.append(None)
        raise item or StopIteration

    def close(self) -> None:
        self._ready = deque([None])
        if self._detach:
            self._detach()

    @property
    def reply(self) -> Reply:
        """The turn so far, and once the events have ended, how it ended."""
        return (
            self._stream.reply
            if self._ready and not isinstance(self._ready[-1], Event)
            else self._loop.run(self._reply())
        )

    async def _reply(self) -> Reply:
        return self._stream.reply

    async def _fill(self) -> None:
        """Take all that has arrived, since crossing between threads costs more than an event does."""
        if self._detach is None:
            pump = asyncio.create_task(_pump(self._stream, self._queue), name="anya2a-read-ahead")
            self._detach = weakref.finalize(self, self._loop.cancel, pump)
        self._ready.append(await self._queue.get())
        while not self._queue.empty():
            self._ready.append(self._queue.get_nowait())


async def _pump(stream: Stream, queue: asyncio.Queue[Event | Exception | None]) -> None:
    try:
        async for event in stream:
            await queue.put(event)
        await queue.put(None)
    except Exception as error:
        await queue.put(error)
    finally:
        await stream.aclose()


class SyncConnection:
    """One agent. Get one from `anya2a.connect_sync`. Threads may share it. Its methods are `Connection`'s."""

    def __init__(self, connection: Connection) -> None:
        self._async = connection
        self._loop = BackgroundLoop(connection.aclose)
        self._stop = weakref.finalize(self, self._loop.stop)

    def __enter__(self) -> Self:
        try:
            self._loop.run(self._async.__aenter__())
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()

    def card(self) -> Card:
        return self._loop.run(self._async.card())

    def capabilities(self) -> Capabilities:
        return self._loop.run(self._async.capabilities())

    def ask(
        self,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        question: str | None = None,
        idempotency_key: str | None = None,
    ) -> Reply:
        return self._loop.run(
            self._async.ask(
                *content,
                task=task,
                context=context,
                metadata=metadata,
                question=question,
                idempotency_key=idempotency_key,
            )
        )

    def stream(
        self,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        question: str | None = None,
        idempotency_key: str | None = None,
    ) -> SyncStream:
        return SyncStream(
            self,
            self._loop,
            self._async.stream(
                *content,
                task=task,
                context=context,
                metadata=metadata,
                question=question,
                idempotency_key=idempotency_key,
            ),
        )

    def watch(self, task: str) -> SyncStream:
        return SyncStream(self, self._loop, self._async.watch(task))

    def get(self, task: str) -> Reply:
        return self._loop.run(self._async.get(task))

    def cancel(self, task: str) -> Reply:
        return self._loop.run(self._async.cancel(task))

    def list(
        self, *, context: str | None = None, state: State | str | None = None, limit: int = 50
    ) -> tuple[Reply, ...]:
        return self._loop.run(self._async.list(context=context, state=state, limit=limit))

    def history(self, context: str) -> tuple[Message, ...]:
        return self._loop.run(self._async.history(context))
