"""The blocking twin of `Connection`. It runs one on an event loop in a thread of its own."""

import asyncio
import weakref
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from anya2a._api.connection import Connection, Stream
from anya2a._api.loop import BackgroundLoop
from anya2a._model.answer import Event, Reply

P = ParamSpec("P")
T = TypeVar("T")
_Async = Callable[Concatenate[Connection, P], T]
_Sync = Callable[Concatenate["SyncConnection", P], T]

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
        has_ended = self._ready and not isinstance(self._ready[-1], Event)
        return self._stream.reply if has_ended else self._loop.run(self._reply())

    async def _reply(self) -> Reply:
        return self._stream.reply

    async def _fill(self) -> None:
        """Take all that has arrived, since crossing between threads costs more than an event does."""
        if self._detach is None:
            reader = asyncio.create_task(_read_ahead(self._stream, self._queue), name="anya2a-read-ahead")
            self._detach = weakref.finalize(self, self._loop.cancel, reader)
        self._ready.append(await self._queue.get())
        while not self._queue.empty():
            self._ready.append(self._queue.get_nowait())


async def _read_ahead(stream: Stream, queue: asyncio.Queue[Event | Exception | None]) -> None:
    try:
        async for event in stream:
            await queue.put(event)
        await queue.put(None)
    except Exception as error:
        await queue.put(error)
    finally:
        await stream.aclose()


def _blocking(method: _Async[P, Coroutine[Any, Any, T]]) -> _Sync[P, T]:
    @wraps(method)
    def call(self: "SyncConnection", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.run(method(self._async, *args, **kwargs))

    return call


def _streaming(method: _Async[P, Stream]) -> _Sync[P, SyncStream]:
    @wraps(method)
    def call(self: "SyncConnection", /, *args: P.args, **kwargs: P.kwargs) -> SyncStream:
        return SyncStream(self, self._loop, method(self._async, *args, **kwargs))

    vars(call)["__signature__"] = signature(method).replace(return_annotation=SyncStream)
    return call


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

    card = _blocking(Connection.card)
    capabilities = _blocking(Connection.capabilities)
    ask = _blocking(Connection.ask)
    stream = _streaming(Connection.stream)
    watch = _streaming(Connection.watch)
    get = _blocking(Connection.get)
    cancel = _blocking(Connection.cancel)
    list = _blocking(Connection.list)
    history = _blocking(Connection.history)
