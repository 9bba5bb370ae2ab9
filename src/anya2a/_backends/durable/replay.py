"""Gives a function the results of its steps, in the same order on every run.

A step is known by its kind, its name, a digest of its arguments and its count among its like. Its result, whether it
was stored long ago or just now, waits in one queue in the order of commits. Results leave the queue one at a time, and
only when the branches that the last one woke have all run. So `gather`, `wait` and a `TaskGroup` go the same way each
time. Nothing new begins until every stored entry has left the queue.

If the function is blocked or has returned while the queue still holds stored steps, its code has changed. That is never
guessed around: it is a `Mismatch`.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from anya2a._backends.durable.branches import Activity, Branches, Task
from anya2a._backends.durable.kept import KeptSteps
from anya2a._backends.durable.link import Link
from anya2a._backends.durable.marks import Durability
from anya2a._model.errors import Failure, Mismatch, TurnOver, UsageError
from anya2a._model.limits import MAX_RESULTS, MAX_STEPS
from anya2a._model.steps import RECORD, Entry, Kept, Kind, StepLog

T = TypeVar("T")

#: Seconds between looks at a function that waits. They grow with the time that nothing has happened.
_LOOK, _LOOK_UNDER_TEST, _RAREST_LOOK = 0.25, 0.005, 5.0
#: Seconds for which a function that only waits stays in memory. More with more steps, so that replays cost it little.
_GRACE, _GRACE_PER_ENTRY = 0.4, 0.001
#: Seconds without progress after which a replay is taken to be stuck, by what its branches are doing.
_PATIENCE = {Activity.BLOCKED: 0, Activity.UNSURE: 30, Activity.BUSY: 600}
#: Rounds of the loop for which a result waits for other branches. One may spin on `sleep(0)` until it comes.
_MOST_ROUNDS = 1000

TIMEOUT_REFUSED = (
    "asyncio's timeouts cannot limit turn.call, turn.ask or turn.sleep in a durable function, because they do not"
    " outlive the process. Give that call timeout=, or race it with turn.sleep."
)
_WAITS = ("call", "ask", "sleep")


class Checked(Exception):
    """The code has reached every stored step, and was to go no further."""


@dataclass(eq=False, slots=True)
class Reached:
    """A step that the function is in."""

    #: What its entries are made from.
    entry: Entry
    task: Task | None
    result: asyncio.Future[Entry]
    #: The newest entry that says that it has begun.
    begun: Entry | None = None
    #: Done once such an entry is committed.
    committed: asyncio.Future[None] | None = None
    #: What a retry has of it.
    kept: Kept | None = None
    #: It may not begin yet.
    held: bool = False


class Replay:
    """It is made on the hub's loop, and lives on the function's. Any function has one, durable or not."""

    def __init__(
        self,
        link: Link,
        log: StepLog,
        durability: Durability | None,
        branches: Branches,
        stored: list[Entry],
        kept: list[Kept],
    ) -> None:
        self.link, self.log, self.durability, self.branches = link, log, durability, branches
        self._loop = link.home
        self._context = Context()
        self._kept = KeptSteps(kept)
        for entry in stored if kept else ():
            if entry.state != "begun" and entry.state != "canceled":
                self._kept.take(entry)
        self._counts = Counter[str]()
        self._open: dict[str, Reached] = {}
        self._begun = {entry.key: entry for entry in stored if entry.state == "begun"}
        self._ended = {entry.key: entry for entry in stored if entry.state != "begun" and entry.kind != "note"}
        # A result that came too late for a branch is followed by `canceled`. A plain step may always begin again.
        self._queue = deque(
            entry
            for entry in stored
            if (entry.kind != "step" if entry.state == "begun" else self._ended.get(entry.key) is entry)
        )
        self._stored_left = len(self._queue)
        self._unreached = {entry.key: entry for entry in self._queue}
        self._caught_up = not (self._queue or log.checking)
        self._changed = asyncio.Event()
        self._deferred: list[Entry] = []
        self._in_order: deque[tuple[asyncio.Future[None], list[bool]]] = deque()
        self._taken = stored[-1].number if stored else 0
        self._steps = self._bytes = self._rounds = self._calls_after_close = 0
        self._releasing = self._closed = False
        self._active_at = self._loop.time()
        self._look_timer: asyncio.TimerHandle | None = None
        #: Why the function must stop, when that is not the hub's doing.
        self.halted: asyncio.Future[Exception] = self._loop.create_future()
        log.listen(partial(link.tell_home, self.take))
        #: Questions and sleeps that have ended. Other turns of the context may have run during each.
        self.pauses = 0
        #: What steps had stored for their next attempts when this run began, by key.
        notes: list[Kept | Entry] = [*kept, *stored]
        self.records = {each.key: each.body or b"" for each in notes if each.key.startswith(RECORD)}

    def start(self) -> None:
        """On the function's loop, before its code."""
        if not self._caught_up:
            self._release_soon()

    @property
    def is_behind(self) -> bool:
        """An earlier run got further than this one has."""
        return bool(self._unreached) or self.log.checking

    @property
    def is_over(self) -> bool:
        return self._closed or self.link.backend.over

    async def reach(self, kind: Kind, name: str, identity: str, begin: Callable[[Reached], Awaitable[None]]) -> Entry:
        """The entry that ends a step. If none is stored, `begin` is called, and must lead to one."""
        if self.is_over:
            await self.refuse()
        step = self._enter(kind, name, identity)
        key, stored = step.entry.key, self._ended.get(step.entry.key)
        try:
            if stored is None:
                while not (self._caught_up and self._may_begin(step)):
                    step.held = True
                    await self._changed.wait()
                step.held = False
                if step.kept and step.kept.state != "begun":
                    self.store(step.entry.next(step.kept.state, step.kept.body))
                else:
                    await begin(step)
            return await step.result
        except asyncio.CancelledError:
            if not (stored and stored.state == "canceled"):
                self.store(step.entry.next("canceled"))
            raise
        finally:
            del self._open[key]
            if self._queue and not self._releasing:
                self._release_soon()

    def store(self, entry: Entry) -> None:
        """Code that may turn out not to match stores nothing."""
        if self.is_behind:
            self._deferred.append(entry)
        elif not self.is_over:
            self.link.tell_hub(self.log.store, entry)

    async def in_order(self, work: Coroutine[Any, Any, T]) -> T:
        """Await something that a replay skips. Branches take turns after it in the same way whether it waits or not."""
        if self.branches.alone:
            return await work
        turn, ready = self._loop.create_future(), [False]
        self._in_order.append((turn, ready))
        try:
            result = await work
            ready[0] = True
            self._release_soon()
            await turn
            return result
        finally:
            turn.cancel()
            self._release_soon()

    async def refuse(self) -> NoReturn:
        """For a call on a closed turn. Code that swallows the unwinding and tries again must not hold its loop."""
        self._calls_after_close += 1
        if self._calls_after_close > 10:
            await asyncio.sleep(min(2.0 ** min(self._calls_after_close - 20, 10), 600))
        raise asyncio.CancelledError if self.durability else TurnOver

    async def halt(self, why: Exception) -> NoReturn:
        self._halt(why)
        await self.refuse()

    def finish(self, error: BaseException | None) -> None:
        """The function has returned or raised. What it no longer waits for is canceled."""
        if self.is_over:
            return
        if missed := [entry for entry in self._unreached.values() if not self._was_canceled(entry)]:
            raise _mismatch(missed[0]) from error
        self._unreached.clear()
        self._store_deferred()
        for key, step in self._open.items():
            if not step.result.done() and key not in self._ended:
                self.store(step.entry.next("canceled"))

    def close(self) -> None:
        self._closed = True
        if self._look_timer:
            self._look_timer.cancel()
        for step in self._open.values():
            if step.task:
                step.task.cancel()
        for turn, _ in self._in_order:
            turn.cancel()

    def take(self, entries: list[Entry]) -> None:
        """Entries that have just been committed."""
        self._taken = entries[-1].number
        for entry in entries:
            if entry.state != "begun":
                if entry.kind != "note":
                    self._queue.append(entry)
            elif (step := self._open.get(entry.key)) and step.committed and not step.committed.done():
                step.committed.set_result(None)
        if not self._releasing:
            self._release()

    def _enter(self, kind: Kind, name: str, identity: str) -> Reached:
        self._steps += 1
        if self._steps > MAX_STEPS or self._bytes > MAX_RESULTS:
            raise UsageError(f"A turn may have {MAX_STEPS:,} steps, with {MAX_RESULTS:,} bytes of results in all.")
        task = asyncio.current_task()
        if kind in _WAITS and self.branches.under_timeout([task]):
            raise UsageError(TIMEOUT_REFUSED)
        self._counts[identity] += 1
        key = f"{identity}.{self._counts[identity]}"
        begun = self._begun.pop(key, None)
        entry = Entry(key, kind, name, "begun", begun.began if begun else self.log.now())
        step = self._open[key] = Reached(entry, task, self._loop.create_future(), begun)
        self._active_at = self._loop.time()
        if self._unreached.pop(key, None):
            self._store_deferred()
        if not self._caught_up:
            self._release_soon()
        self._look_soon()
        return step

    def _may_begin(self, step: Reached) -> bool:
        step.kept = step.kept or self._kept.take(step.entry)
        if step.kept:
            self._changed.set()  # Another `once` may have been waiting on this one.
            self._changed.clear()
        return bool(step.kept or step.begun or step.entry.kind != "once" or not self._kept.unreached_once())

    def _store_deferred(self) -> None:
        if self._deferred and not self.is_behind:
            deferred, self._deferred = self._deferred, []
            for entry in deferred:
                self.store(entry)

    def _was_canceled(self, entry: Entry) -> bool:
        """The function gave the step up. On a replay it may do so before it gets there, unless the step had effects."""
        ended = self._ended.get(entry.key)
        return ended is not None and ended.state == "canceled" and entry.kind != "once"

    def _halt(self, why: Exception) -> None:
        self._closed = True
        if not self.halted.done():
            self.halted.set_result(why)

    # Releasing

    def _release_soon(self) -> None:
        if not self._releasing:
            self._releasing = True
            self._loop.call_soon(self._release, context=self._context)

    def _release(self) -> None:
        """Let one branch go on, if all have settled."""
        self._releasing = False
        while (self._in_order or self._queue or not self._caught_up) and not self.is_over:
            if not self._is_settled():
                self._release_soon()
                return
            if self._in_order:
                turn, ready = self._in_order[0]
                if not (ready[0] or turn.done()):
                    return
                self._in_order.popleft()
                if not turn.done():
                    turn.set_result(None)
            elif not self._caught_up and not self._stored_left:
                self._catch_up()
            elif not self._release_next():
                return

    def _is_settled(self) -> bool:
        branches = self.branches
        only_waits = branches.alone and any(not step.result.done() for step in self._open.values())
        if branches.stirred and not only_waits and self._rounds < _MOST_ROUNDS:
            branches.stirred, self._rounds = False, self._rounds + 1
            return False
        self._rounds = 0
        return True

    def _release_next(self) -> bool:
        """False if the next entry must wait for the function."""
        entry = self._queue[0]
        step = self._open.get(entry.key)
        if entry.key in self._unreached or (step and entry.state == "canceled" and self._stored_left):
            self._look_soon()
            return False
        self._pop()
        if step and entry.state in ("done", "failed") and not step.result.done():
            self._bytes += len(entry.body or b"")
            self.pauses += entry.kind in ("ask", "sleep")
            step.result.set_result(entry)
        return True

    def _pop(self) -> None:
        self._queue.popleft()
        self._stored_left = max(self._stored_left - 1, 0)
        self._active_at = self._loop.time()

    def _catch_up(self) -> None:
        if self.log.checking:
            self._halt(Checked())
            return
        self._caught_up = True
        self._ended.clear()
        self._changed.set()
        self._changed.clear()

    # Looking at a function that waits

    def _look_soon(self) -> None:
        if self._look_timer is None or self._look_timer.when() > self._loop.time() + _LOOK:
            self._look_in(_LOOK)

    def _look_in(self, seconds: float) -> None:
        if self._look_timer:
            self._look_timer.cancel()
        seconds = _LOOK_UNDER_TEST if self.log.skips_time else seconds
        self._look_timer = self._loop.call_later(seconds, self._look, context=self._context)

    def _look(self) -> None:
        self._look_timer = None
        if self.is_over or (self._caught_up and not self._open):
            return
        quiet = self._loop.time() - self._active_at
        self._look_in(min(max(quiet / 2, _LOOK), _RAREST_LOOK))
        steps = list(self._open.values())
        if running := [step for step in steps if step.entry.key in self.log.running]:
            for step in running:  # So that one which takes long can be seen.
                if step.begun is None and self.log.now() - step.entry.began > _LOOK * 1000:
                    step.begun = step.entry.next("begun")
                    self.store(step.begun)
        elif self.durability and not (self._releasing or self._in_order or any(step.result.done() for step in steps)):
            self._look_at_waits(steps, quiet, self.durability)

    def _look_at_waits(self, steps: list[Reached], quiet: float, durability: Durability) -> None:
        activity = self.branches.activity({step.task for step in steps})
        held = [step for step in steps if step.held]
        if not self._caught_up:
            if quiet >= _PATIENCE[activity] and (steps or activity is Activity.BLOCKED):
                self._give_up_on(self._queue[0])
        elif held and all(step.held for step in steps):
            if quiet >= _PATIENCE[activity] and (kept := self._kept.unreached_once()):
                self._halt(Failure(self._kept.objection(held[0].entry, kept)))
        elif self.branches.under_timeout({step.task for step in steps if step.entry.kind in _WAITS}):
            self._halt(UsageError(TIMEOUT_REFUSED))
        elif activity is Activity.BLOCKED and all(step.entry.kind in _WAITS or step.held for step in steps):
            grace = 0 if self.log.skips_time else _GRACE + _GRACE_PER_ENTRY * self._taken
            if quiet >= grace and not self._queue:
                self.link.tell_hub(self.log.idle, self._taken, durability.suspends)

    def _give_up_on(self, entry: Entry) -> None:
        if entry.key in self._unreached and self._was_canceled(entry):
            del self._unreached[entry.key]
            self._store_deferred()
            self._release()
        else:
            self._halt(_mismatch(entry))


def _mismatch(entry: Entry) -> Mismatch:
    return Mismatch(f"The {entry.kind} {entry.name!r} is in the log, but is not reached again with the same arguments.")
