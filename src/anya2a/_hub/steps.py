"""The hub's side of a turn's steps: it numbers and stores their entries, and does their waiting.

An entry is added to the journal together with the events that it stands for, such as a question or its answer, with no
await between them. So they are committed together or not at all.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import msgspec

from anya2a._hub.background import despite_faults
from anya2a._hub.events.journal import Journal, LeaseLost
from anya2a._hub.questions import Questions
from anya2a._hub.under_test import UnderTest
from anya2a._model import exact
from anya2a._model.answer import Reply
from anya2a._model.card import Card
from anya2a._model.content import Message
from anya2a._model.errors import Timeout, TurnOver
from anya2a._model.idempotency import digest
from anya2a._model.steps import SAID, Ask, Call, Entry, Kept, Progress, Sleep, Wait, progress_in
from anya2a._model.stored import Record
from anya2a._model.stored_errors import write_error
from anya2a._store.log import Log
from anya2a._store.records import Suspension

T = TypeVar("T")

#: Milliseconds. A turn that would have to be woken sooner than this is not suspended.
_SOON = 1000


class Children(Protocol):
    """The tasks that one turn makes. `_hub/children.py` has them."""

    async def card_of(self, name: str) -> Card | None: ...

    async def admit(self, key: str, call: Call, kept: Kept | None, is_unwanted: Callable[[], bool]) -> Progress: ...

    async def adopt(self, call: Call, child: str) -> bool: ...

    async def reply(self, progress: Progress) -> Reply: ...

    async def has_settled(self, child: str) -> bool: ...

    def cancel(self, child: str) -> None: ...

    def close(self) -> None: ...


class Stepping(Protocol):
    """What steps need of their turn."""

    record: Record
    questions: Questions
    deadline: int | None
    text_id: str | None
    is_replay: bool
    is_check: bool
    on_suspend: Callable[[Suspension | None], None] | None

    def pose(self, message: Message | None) -> str: ...

    async def go_on(self, question: str | None) -> Message | None: ...


@dataclass(eq=False)
class _Waiting:
    step: Entry
    #: None until the wait has begun.
    progress: Progress | None = None
    task: asyncio.Task[None] | None = None
    timeout: asyncio.Timeout | None = None
    #: Nothing is lost if the turn is suspended now, and the hub will know when to wake it.
    parked: bool = False
    canceled: bool = False


class TurnSteps:
    """A `StepLog`."""

    def __init__(
        self, turn: Stepping, log: Log, journal: Journal, children: Children, test: UnderTest | None, context: Context
    ) -> None:
        self._turn, self._log, self._journal, self._children, self._test = turn, log, journal, children, test
        self._record = record = turn.record
        self._context = context
        self._waits: dict[str, _Waiting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False
        self.checking, self.closing, self.stopped = turn.is_check, False, False
        self.skips_time = test is not None
        self.lineage = digest(record.replayed_with.first or record.id, record.turn)
        self.running: set[str] = set()
        #: Of the last entry.
        self.number = 0
        #: What this run has done so far.
        self.has_finished_one = self.has_waited = False

    @property
    def at_rest(self) -> bool:
        """Stopping the turn now would cut off no step, and it is not about to end by itself."""
        return not self.running and (self.stopped or bool(self._waits))

    def now(self) -> int:
        return self._log.now() + (self._test.skipped if self._test else 0)

    async def read(self) -> tuple[list[Entry], list[Kept]]:
        record, stored, questions = self._record, self._log.steps, self._turn.questions
        entries = await despite_faults(partial(stored.of_turn, record.id, record.turn)) if self._turn.is_replay else []
        kept = await despite_faults(partial(stored.kept, record.id)) if record.replayed_with.first else []
        for entry in entries:
            self.number = entry.number
            if entry.key == SAID:
                self._turn.text_id = entry.name or None
            elif entry.state != "begun":
                self._waits.pop(entry.key, None)
            elif entry.kind in ("call", "ask", "sleep"):
                self._waits[entry.key] = _Waiting(entry, progress_in(entry))
        if not self.checking and (self._asks() or questions.may_have_answer):
            await questions.asking.acquire()  # For the question that the turn inherits.
            if not self._asks():
                self._start(self._drop_question(None))
        return entries, kept

    def listen(self, take: Callable[[list[Entry]], None]) -> None:
        self._journal.on_steps = take

    def store(self, entry: Entry) -> None:
        if self._closed or self._crashes(entry, stored=False):
            return
        with suppress(LeaseLost):
            if entry.state != "begun" and entry.kind != "note":
                self._end(entry)
            self._add(entry)
            if entry.kind != "note" and not self._crashes(entry, stored=True):
                self._journal.hurry()

    def note_said(self, digest: str) -> None:
        if self._closed:
            raise TurnOver
        added = self._journal.change().steps
        if not added or added[-1].key != SAID:
            self._add(Entry(SAID, "note", "", "done", self.now(), b'""'))
        added[-1].name = self._turn.text_id or ""
        added[-1].body = b'%b%b"' % ((added[-1].body or b"")[:-1], digest.encode())

    def wait(self, step: Entry, what: Wait, kept: Kept | None) -> None:
        if not self._closed:
            waiting = self._waits.setdefault(step.key, _Waiting(step))
            waiting.task = self._start(self._wait(waiting, what, kept))

    async def call(self, key: str, what: Call) -> Reply:
        waiting = _Waiting(Entry(key, "note", "", "begun", 0))
        try:
            return await self._call(waiting, what, None)
        except asyncio.CancelledError:
            if not self._closed:
                self._cancel(waiting)
            raise

    def idle(self, taken: int, may_suspend: bool) -> None:
        waits = self._waits.values()
        if self._closed or taken != self.number or len(self._tasks) != len(waits):
            return
        if self._test and waits and all(each.step.kind == "sleep" and each.timeout for each in waits):
            self._skip_first_sleep(self._test, may_suspend)
        elif may_suspend and all(each.parked for each in waits) and self._turn.on_suspend:
            begun = [each.progress for each in waits if each.progress]
            wake = min(filter(None, [self._turn.deadline, *(each.until for each in begun)]), default=None)
            if wake is None or wake > self.now() + _SOON:
                self._turn.on_suspend(Suspension(wake, [each.child for each in begun if each.child]))

    def close(self) -> None:
        """Stop waiting. Questions stay open and children go on, since the turn may be run again."""
        if not self._closed:
            self._closed, self._journal.on_steps = True, None
            for task in self._tasks:
                task.cancel()
            self._children.close()

    def _add(self, entry: Entry) -> None:
        self.number += 1
        entry.number, entry.at = self.number, self.now()
        self._journal.change().steps.append(entry)

    def _end(self, entry: Entry) -> None:
        self.running.discard(entry.key)
        if not self.has_finished_one:
            self.has_finished_one = True
            self._journal.change().progresses |= self._record.crashes > 0
        if (waiting := self._waits.pop(entry.key, None)) and entry.state == "canceled":
            self._cancel(waiting)

    def _cancel(self, waiting: _Waiting) -> None:
        waiting.canceled = True
        if waiting.task:
            waiting.task.cancel()
        if waiting.progress and waiting.progress.child:
            self._children.cancel(waiting.progress.child)
        elif waiting.progress and waiting.progress.question:
            self._turn.questions.close()
            self._start(self._drop_question(waiting.progress.question))

    def _crashes(self, entry: Entry, *, stored: bool) -> bool:
        if self._test and self._record.durable and self._turn.on_suspend and self._test.crashes(entry, stored=stored):
            self._turn.on_suspend(None)
        return self._closed

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            with suppress(asyncio.CancelledError, LeaseLost):
                task.result()  # Which also takes a cancel's traceback from the task, so that they make no cycle.

        task = asyncio.create_task(work, name="anya2a-wait", context=self._context.copy())
        self._tasks.add(task)
        task.add_done_callback(forget)
        return task

    def _asks(self) -> bool:
        return any(each.step.kind == "ask" for each in self._waits.values())

    # Waiting

    async def _wait(self, waiting: _Waiting, what: Wait, kept: Kept | None) -> None:
        try:
            if isinstance(what, Sleep):
                result: object = await self._sleep(waiting, what)
            else:
                result = await (self._ask(waiting, what) if isinstance(what, Ask) else self._call(waiting, what, kept))
        except LeaseLost:
            raise
        except Exception as error:
            self.store(waiting.step.next("failed", write_error(error)))
        else:
            self.store(waiting.step.next("done", exact.dumps(result)))

    async def _sleep(self, waiting: _Waiting, sleep: Sleep) -> bool:
        if waiting.progress is None:
            skipped = self._test and not self._record.durable
            self._begin(waiting, Progress(self._after(0 if skipped else sleep.seconds)))
        with suppress(TimeoutError):
            await self._park(waiting, asyncio.Event().wait())
        return True

    async def _ask(self, waiting: _Waiting, ask: Ask) -> Message | None:
        questions, progress = self._turn.questions, waiting.progress
        if progress is None:
            waiting.parked = True  # A replay comes back to this place.
            await questions.asking.acquire()
            waiting.parked = False
            question = self._turn.pose(Message(ask.parts) if ask.parts else None)
            progress = self._begin(waiting, Progress(self._after(ask.timeout), question))
        if questions.open:
            with suppress(TimeoutError):
                await self._park(waiting, questions.answered.wait())
        answer = await self._turn.go_on(progress.question)
        questions.asking.release()
        return answer

    async def _drop_question(self, question: str | None) -> None:
        """An answer that came too late for the function joins the task's history, and nothing else."""
        await self._turn.go_on(question)
        self._turn.questions.asking.release()

    async def _call(self, waiting: _Waiting, call: Call, kept: Kept | None) -> Reply:
        progress = waiting.progress
        if progress is None:
            until = self._after(call.timeout)
            made = await self._children.admit(waiting.step.key, call, kept, lambda: waiting.canceled)
            progress = self._begin(waiting, msgspec.structs.replace(made, until=until))
        child = progress.child or ""
        wakes_us = await self._children.adopt(call, child)
        try:
            return await self._park(waiting, self._children.reply(progress), parked=wakes_us)
        except TimeoutError:
            if await self._children.has_settled(child):  # It was in time, and this turn is late.
                return await self._children.reply(progress)
            self._children.cancel(child)
            raise Timeout(f"The call took over {call.timeout:g} s, so its task is canceled.", task_id=child) from None

    def _begin(self, waiting: _Waiting, progress: Progress) -> Progress:
        waiting.progress = progress
        if waiting.step.kind != "note":
            self.store(waiting.step.next("begun", exact.dumps(progress)))
        return progress

    def _after(self, seconds: float | None) -> int | None:
        return None if seconds is None else self.now() + round(seconds * 1000)

    async def _park(self, waiting: _Waiting, news: Awaitable[T], *, parked: bool = True) -> T:
        """Raises TimeoutError when the wait's time is up."""
        until, self.has_waited = (waiting.progress or Progress()).until, True
        try:
            async with asyncio.timeout(None if until is None else (until - self.now()) / 1000) as waiting.timeout:
                waiting.parked = parked
                return await news
        finally:
            waiting.parked, waiting.timeout = False, None

    def _skip_first_sleep(self, test: UnderTest, may_suspend: bool) -> None:
        times = {
            each.timeout: each.progress.until or 0 for each in self._waits.values() if each.timeout and each.progress
        }
        first = min(times, key=times.__getitem__)
        test.skipped += (left := max(times[first] - self.now(), 0))
        if may_suspend and left > _SOON and self._turn.on_suspend and test.replays():
            self._turn.on_suspend(Suspension(0))
        elif not first.expired():
            first.reschedule(0)
