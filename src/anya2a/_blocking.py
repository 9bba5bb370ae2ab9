"""The blocking twin of `Connection`. It runs one on an event loop in a thread of its own."""

import asyncio
import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from importlib import import_module
from typing import Any, Self, TypeVar

from anya2a._connection import Connection, Stream
from anya2a._model.answer import Event, Reply
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Content, Message
from anya2a._model.errors import UsageError
from anya2a._model.task import State

T = TypeVar("T")

#: Events read ahead of a slow consumer. Past this the stream waits for it.
_READ_AHEAD = 256


class BackgroundLoop:
    """An event loop in a thread of its own, which runs `close` before it ends."""

    def __init__(self, close: Callable[[], Coroutine[Any, Any, None]], *, has_log: bool = False) -> None:
        if has_log:
            _stopped_at_exit().add(self)
        self._close = close
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._stopping = False
        self._started: set[Future[None]] = set()
        self._thread = threading.Thread(target=self._serve, name="anya2a-loop", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())
            runner.run(self._close())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._stopping:
            work.close()
            raise UsageError("This connection is closed.")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the call must not go on unseen.

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something that reports its own errors, without waiting for it."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._started.add(future)  # A loop holds its tasks only weakly.
        future.add_done_callback(self._started.discard)

    def cancel(self, task: asyncio.Task[Any]) -> None:
        if not self._stopping:
            self._loop.call_soon_threadsafe(task.cancel)

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._loop.call_soon_threadsafe(self._stop.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()


@functools.cache
def _stopped_at_exit() -> weakref.WeakSet[BackgroundLoop]:
    """A log needs its thread pools in order to close, and Python shuts those down before `atexit` runs.

    This uses the hook that Python does that from. The last to register is called first, hence the import.
    """
    loops: weakref.WeakSet[BackgroundLoop] = weakref.WeakSet()

    def stop_all() -> None:
        for loop in list(loops):
            loop.stop()

    import_module("concurrent.futures.thread")
    threading._register_atexit(stop_all)  # type: ignore[attr-defined]
    return loops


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

    def __init__(self, connection: Connection, *, has_log: bool = False) -> None:
        self._async = connection
        self._loop = BackgroundLoop(connection.aclose, has_log=has_log)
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
    ) -> Reply:
        return self._loop.run(self._async.ask(*content, task=task, context=context, metadata=metadata))

    def stream(
        self,
        *content: Content,
        task: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> SyncStream:
        return SyncStream(self, self._loop, self._async.stream(*content, task=task, context=context, metadata=metadata))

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
