"""What a durable function's own code is doing on its event loop.

A replay must know when the branches that a result woke have all run, and whether a function does nothing but wait for
its steps. asyncio says neither. So while a durable function runs on a loop, four of the loop's methods are wrapped,
and note the callbacks, timers and tasks of code whose context has `BODY` set. Steps run with it unset. Wherever this
cannot tell, the function counts as busy, and so stays in memory.
"""

import asyncio
import gc
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from enum import IntEnum
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

BODY: ContextVar["Branches | None"] = ContextVar("durable_body", default=None)

#: Where the callbacks of timeouts are from. That of `asyncio.sleep` is from `asyncio.futures`.
_TIMEOUTS = ("asyncio.timeouts", "asyncio.tasks", "anyio", "async_timeout")
_users = Counter[asyncio.AbstractEventLoop]()

Task = asyncio.Task[Any]


class Activity(IntEnum):
    #: Only a step's result can move it on.
    BLOCKED = 0
    #: It waits on an event or a queue, which may be its own or another's.
    UNSURE = 1
    BUSY = 2


class _Timer(NamedTuple):
    when: float
    handle: asyncio.Handle
    #: The task that it would interrupt, if it is a timeout.
    limits: Task | None


class Branches:
    """This base knows nothing of them. It is for code that needs no watching, and for a thread."""

    #: Something has been scheduled since this was last cleared.
    stirred = False
    #: No other branch can be running beside the one at hand.
    alone = True

    def activity(self, waiting: Collection[Task | None]) -> Activity:
        """`waiting` are the tasks that wait for a step."""
        return Activity.UNSURE

    def under_timeout(self, waiting: Collection[Task | None]) -> bool:
        return False

    def own_tasks(self) -> list[Task]:
        """Those that wait on nothing outside the function. Any other may be a library's, and outlive the turn."""
        return []


class ThreadBranches(Branches):
    """A plain `def`. It is blocked while its own thread is in a call to the turn."""

    in_call = False

    def activity(self, waiting: Collection[Task | None]) -> Activity:
        return Activity.BLOCKED if self.in_call and waiting else Activity.BUSY


class LoopBranches(Branches):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._tasks: set[Task] = set()
        self._timers: list[_Timer] = []
        self._prune_at = 16

    def own_tasks(self) -> list[Task]:
        return [task for task in self._tasks if self._waits_on(task)[0] is Activity.BLOCKED]

    def activity(self, waiting: Collection[Task | None]) -> Activity:
        if self._live_timers():
            return Activity.BUSY
        return max((self._waits_on(task)[0] for task in self._tasks if task not in waiting), default=Activity.BLOCKED)

    def under_timeout(self, waiting: Collection[Task | None]) -> bool:
        """Whether one of asyncio's timeouts would interrupt one of these tasks."""
        pending, seen = [timer.limits for timer in self._live_timers() if timer.limits], set()
        while pending:
            if (task := pending.pop()) in waiting:
                return True
            if task not in seen:
                seen.add(task)
                pending += self._waits_on(task)[1]
        return False

    def add_task(self, task: Task) -> None:
        self._tasks.add(task)
        self.alone = len(self._tasks) == 1
        task.add_done_callback(self._forget, context=Context())

    def add_timer(self, when: float, handle: asyncio.Handle, callback: object) -> None:
        is_timeout = (getattr(callback, "__module__", None) or "").startswith(_TIMEOUTS)
        self._timers.append(_Timer(when, handle, asyncio.current_task(self._loop) if is_timeout else None))
        if len(self._timers) > self._prune_at:
            self._prune_at = 2 * len(self._live_timers()) + 16

    def _forget(self, task: Task) -> None:
        self._tasks.discard(task)
        self.alone = len(self._tasks) == 1

    def _live_timers(self) -> list[_Timer]:
        if self._timers:
            now = self._loop.time() - 0.01  # One that is due may be yet to run.
            self._timers = [timer for timer in self._timers if timer.when > now and not timer.handle.cancelled()]
        return self._timers

    def _waits_on(self, task: Task) -> tuple[Activity, list[Task]]:
        """How a task waits that is in no step, and for which other branches."""
        waiter = getattr(task, "_fut_waiter", None)  # asyncio has no public word for it. anyio reads it too.
        if waiter is None or waiter.done():
            return Activity.BUSY, []
        awaited: Collection[Any] = [waiter]
        for frame in _frames(task):
            match frame.f_globals.get("__name__"), frame.f_code.co_name, frame.f_locals:
                case "asyncio.tasks", "_wait", {"fs": awaited}:
                    break
                case "asyncio.tasks", "wait_for", {"fut": asyncio.Future() as inner}:
                    awaited = [inner]
                    break
                case "asyncio.tasks", "_wait_for_one" | "__anext__", _:  # as_completed
                    awaited = self._tasks - {task}
                    break
                case "asyncio.taskgroups", _, {"self": group}:
                    awaited = getattr(group, "_tasks", awaited)
                    break
                case "asyncio.locks", "acquire" | "__aenter__", _:
                    return Activity.BLOCKED, []
                case "asyncio.locks" | "asyncio.queues", _, _:
                    return Activity.UNSURE, []
        pending = [each for each in _gathered(awaited) if not each.done()]
        ours = [each for each in pending if each in self._tasks]
        return (Activity.BLOCKED if pending and len(ours) == len(pending) else Activity.BUSY), ours


def _frames(task: Task) -> Iterator[FrameType]:
    """From the task's coroutine to the innermost that it awaits."""
    awaited: Any = task.get_coro()
    while awaited is not None:
        if type(awaited).__name__ == "async_generator_asend":
            awaited = gc.get_referents(awaited)[0]
        if frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "ag_frame", None):
            yield frame
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "ag_await", None)


def _gathered(futures: Collection[Any]) -> Iterator[Any]:
    for each in futures:
        yield from _gathered(each._children) if hasattr(each, "_children") else [each]  # noqa: SLF001


@contextmanager
def watching(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """On the loop's own thread."""
    if not _users[loop]:
        for name, noting in _WRAPPED.items():
            setattr(loop, name, partial(noting, loop, getattr(loop, name)))
    _users[loop] += 1
    try:
        yield
    finally:
        _users[loop] -= 1
        if not _users[loop]:
            del _users[loop]
            for name in _WRAPPED:
                if isinstance(wrapper := getattr(loop, name), partial):  # Unless something has wrapped ours.
                    setattr(loop, name, wrapper.args[1])


def _body(context: Context | None) -> Branches | None:
    return BODY.get() if context is None else context.get(BODY)


def _call_soon(_: object, plain: Callable[..., Any], callback: Any, *args: Any, context: Context | None = None) -> Any:
    if branches := _body(context):
        branches.stirred = True
    return plain(callback, *args, context=context)


def _call_later(
    loop: asyncio.AbstractEventLoop, plain: Callable[..., Any], delay: float, callback: Any, *args: Any, **named: Any
) -> Any:
    handle = plain(delay, callback, *args, **named)
    if isinstance(branches := _body(named.get("context")), LoopBranches):
        branches.add_timer(loop.time() + delay, handle, callback)
    return handle


def _call_at(_: object, plain: Callable[..., Any], when: float, callback: Any, *args: Any, **named: Any) -> Any:
    handle = plain(when, callback, *args, **named)
    if isinstance(branches := _body(named.get("context")), LoopBranches):
        branches.add_timer(when, handle, callback)
    return handle


def _create_task(_: object, plain: Callable[..., Task], coroutine: Any, **named: Any) -> Task:
    task = plain(coroutine, **named)
    if isinstance(branches := _body(named.get("context")), LoopBranches):
        branches.add_task(task)
    return task


_WRAPPED: dict[str, Callable[..., Any]] = {
    "call_soon": _call_soon,
    "call_later": _call_later,
    "call_at": _call_at,
    "create_task": _create_task,
}
