"""Code that blocks: running it in a thread, and letting it call a turn."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

#: Takes work for the thread that is blocked in the call at hand.
_CALLER: contextvars.ContextVar[SimpleQueue[Callable[[], None] | None] | None] = contextvars.ContextVar(
    "calling_thread", default=None
)


async def in_thread(work: Callable[[], T], unstoppable: Callable[[Future[T]], None], *, new: bool) -> T:
    """Unless a `new` one is needed, it runs in the thread that called the turn, if one did, and so can use its objects.

    A thread cannot be stopped, so a new one is a daemon. After a cancel, `unstoppable` is given its future.
    """
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()
    caller, context = _CALLER.get(), contextvars.copy_context()
    context.run(_CALLER.set, None)

    def call() -> None:
        try:
            done.set_result(context.run(work))
        except StopIteration as error:  # An asyncio future cannot hold one.
            done.set_exception(RuntimeError(f"The function raised {error!r}."))
        except BaseException as error:
            done.set_exception(error)

    if caller and not new:
        caller.put(call)
    else:
        threading.Thread(target=call, name="anya2a-agent", daemon=True).start()
    try:
        return await asyncio.wrap_future(done)
    finally:
        if not done.done():
            unstoppable(done)


def block_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """From a thread that is not the loop's."""
    jobs = SimpleQueue[Callable[[], None] | None]()
    context = contextvars.copy_context()
    context.run(_CALLER.set, jobs)
    future = context.run(asyncio.run_coroutine_threadsafe, work, loop)
    future.add_done_callback(lambda _: jobs.put(None))
    while job := jobs.get():
        job()
    try:
        return future.result()
    except CancelledError:
        raise asyncio.CancelledError from None  # Which `except Exception` does not catch.
