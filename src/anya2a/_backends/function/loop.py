"""An event loop apart from the gateway's, for users' async functions, so that one which blocks delays no relay.

All functions share it, as they would share a program's loop: they may hold the same locks, queues and clients.
"""

import asyncio
import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

logger = logging.getLogger("anya2a")

T = TypeVar("T")


class _ContextExecutor(ThreadPoolExecutor):
    """So that `run_in_executor` keeps a turn's caller and depth, as `asyncio.to_thread` does."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(copy_context().run, fn, *args, **kwargs)


@functools.cache
def function_loop() -> asyncio.AbstractEventLoop:
    """It lasts as long as the process, like the modules whose objects come to be bound to it."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_ContextExecutor())

    def run() -> None:
        asyncio.set_event_loop(loop)
        while True:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):
                logger.exception("A task that a function began tried to end the process")

    threading.Thread(target=run, name="anya2a-functions", daemon=True).start()
    return loop


class _Calls:
    """What other threads have left for one loop."""

    def __init__(self) -> None:
        self.pending = deque[tuple[Callable[..., object], tuple[object, ...]]]()
        self.is_due = False

    def run(self) -> None:
        self.is_due = False  # First, so that a call which is not counted below wakes the loop again.
        for _ in range(len(self.pending)):
            callback, args = self.pending.popleft()
            try:
                callback(*args)
            except Exception:
                logger.exception("A call from another thread failed")


_calls = WeakKeyDictionary[asyncio.AbstractEventLoop, _Calls]()


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: object) -> None:
    """Like `call_soon_threadsafe` in an empty context, but calls that come together wake the loop once.

    Each waking gives up the GIL, so the threads would otherwise take turns call by call, and commits would be small.
    """
    calls = _calls.get(loop) or _calls.setdefault(loop, _Calls())
    calls.pending.append((callback, args))
    if not calls.is_due:
        calls.is_due = True
        loop.call_soon_threadsafe(calls.run, context=Context())


async def run_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Like awaiting `work`, but on another thread's loop. A cancel reaches it, and waits until it has unwound."""
    done: Future[asyncio.Task[T]] = Future()
    begun: list[asyncio.Task[T]] = []

    def begin() -> None:
        begun.append(loop.create_task(work, name="anya2a-function"))
        begun[0].add_done_callback(done.set_result)

    loop.call_soon_threadsafe(begin)
    ending = asyncio.wrap_future(done)
    try:
        task = await asyncio.shield(ending)
    except asyncio.CancelledError:
        loop.call_soon_threadsafe(lambda: begun[0].cancel())
        await asyncio.wait([ending])
        raise
    return task.result()
