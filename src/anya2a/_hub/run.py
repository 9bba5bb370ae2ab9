"""One turn, from the commit that gives it to this process to the commit that settles it.

Whatever the agent does, exactly one outcome is recorded here, unless the lease is lost or the turn is left for another
process. So an agent works in an asyncio task of its own, which is given up on if it will not stop. One that always
stops at once, as a relay does, needs none: a second task is then started only if the turn is stopped or canceled.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from contextvars import Context, copy_context
from functools import partial

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.background import despite_faults
from anya2a._hub.events import snapshots
from anya2a._hub.events.feed import Feed
from anya2a._hub.events.journal import Journal, LeaseLost
from anya2a._hub.events.stamps import failure, saying
from anya2a._hub.turn import LiveTurn, Services
from anya2a._model.errors import FAILED, AgentError, BadReply, Error, Failure, Quoted, Timeout, Undelivered
from anya2a._model.interfaces import BackendTurn
from anya2a._model.origin import ORIGIN, Origin
from anya2a._model.phases import Move, Phase
from anya2a._model.stored import Record
from anya2a._model.stored_errors import cause_of
from anya2a._model.task import TERMINAL, Send, State, StatusUpdate
from anya2a._store.records import Claim, Suspension

logger = logging.getLogger("anya2a.turns")

INTERRUPTED = "The task was interrupted: the process running it stopped. It was not run again."
UNCONFIRMED = "Canceled in the log. The agent did not confirm that it stopped."
_COMPLETED, _FAILED = saying(State.COMPLETED), saying(State.FAILED, FAILED)

#: Seconds that an agent gets to stop work elsewhere, and then to unwind.
CANCEL_WAIT = 8
_UNWIND_WAIT = 3

#: What a run does. None when it is there only to cancel a task that nothing is working on.
Work = Callable[[BackendTurn], Awaitable[None]] | None


def interruption(hosted: Hosted) -> StatusUpdate:
    advice = ""
    if hosted.traits.has_steps:
        with suppress(Error):
            advice = hosted.agent().advice
    return saying(State.FAILED, f"{INTERRUPTED} {advice}".rstrip())


class Run:
    def __init__(self, services: Services, feed: Feed, hosted: Hosted, claim: Claim, request: Send) -> None:
        self._log = services.log
        self._feed = feed
        self._alerted: asyncio.Event | None = None  # Most relays are never watched, and an event takes 760 bytes.
        self._journal = Journal(services.log, feed, claim.record, self.leave)
        self._slots = hosted.slots if claim.record.phase is Phase.QUEUED else None
        self._cancel = claim.record.cancel
        self._stopping = self._undelivered = False
        #: The supervisor's own task while the agent works in it, and what then watches over that.
        self._worker: asyncio.Task[object] | None = None
        self._watcher: asyncio.Task[None] | None = None
        #: The turn's, so that a cancel reaches the agent with its caller's rights and not the canceller's.
        self._context: Context | None = None
        self._outcome: StatusUpdate | None = None
        self._suspension: Suspension | None = None
        self.hosted = hosted
        self.record: Record = claim.record
        self.turn = LiveTurn(services, self._journal, hosted, claim, request)
        if claim.record.durable:
            self.turn.on_suspend = self._suspend
        #: What the agent's code raised, for the operator alone.
        self.exception: BaseException | None = None
        #: The turn is durable, and was let go of with its end still to come.
        self.suspended = False
        #: What ended the turn, for its sender to be told.
        self.error: Error | None = None
        #: Another process began the turn.
        self.inherited = False
        #: The state that this process committed as the turn's end.
        self.settled: State | None = None

    @property
    def can_be_left(self) -> bool:
        """Another process could start the turn, or carry it on."""
        resumable = self.hosted.traits.resumes and (self.turn.has_saved or self.inherited)
        at_rest = bool(self.record.durable and self.turn.own_steps and self.turn.own_steps.at_rest)
        return resumable or at_rest or self._journal.phase is Phase.QUEUED

    @property
    def given_up(self) -> bool:
        """We failed the task, and its agent may not know."""
        unheard = isinstance(self.error, Timeout | BadReply) or (self.error is not None and self.turn.away)
        return self.settled is State.FAILED and unheard and not self._undelivered

    def notice(self, record: Record) -> None:
        """Take in what the task's inbox holds."""
        if record.answered:
            self.turn.questions.notice_answer(record.question)
        if record.cancel:
            self._cancel = True
            self._alert()
            self._begin_watch()

    def leave(self) -> None:
        """Stop without an outcome, because another process has the task or will take it."""
        self._stop()
        self._begin_watch()

    def begin_no_step(self) -> None:
        if self.record.durable and self.turn.own_steps:
            self.turn.own_steps.closing = True

    def interrupt(self) -> None:
        self._stop(None if self.record.durable or self.hosted.traits.resumes else interruption(self.hosted))
        self._begin_watch()

    async def supervise(self, work: Work) -> None:
        record = self.record  # A cancel is made for the task's caller too, so this is set here and not in the worker.
        ORIGIN.set(Origin(record.principal, record.depth, record.id, record.root or record.id))
        try:
            if work is None:
                self._stop(saying(State.CANCELED, None if await self.stop_elsewhere() else UNCONFIRMED))
            else:
                timer = self._time_limit()
                try:
                    await (self._work_here if self.hosted.traits.stops_at_once else self._work_apart)(work)
                finally:
                    if timer:
                        timer.cancel()
            await self._settle()
        finally:
            self._journal.close()
            self.turn.own_steps = None  # They hold the turn, which would otherwise wait for the garbage collector.

    async def stop_elsewhere(self) -> bool:
        """Tell the agent to stop work on a task that ends here whatever it answers. True if it did stop."""
        self.turn.stop()
        try:
            async with asyncio.timeout(_UNWIND_WAIT):
                return await self.hosted.agent().cancel(self.turn) is None
        except Exception as error:
            logger.info("The agent of task %s did not confirm that it stopped: %r", self.record.id, error)
            return False

    def _stop(self, outcome: StatusUpdate | None = None, error: Error | None = None) -> None:
        if not self._stopping:
            self._stopping, self._outcome, self.error = True, outcome, error
            self.turn.stop()
            self._alert()

    def _alert(self) -> None:
        if self._alerted:
            self._alerted.set()

    def _suspend(self, suspension: Suspension | None) -> None:
        self._suspension = suspension
        self._stop()

    def _overdue(self) -> None:
        inherited = self.turn.deadline == self.record.deadline
        which = (
            "the deadline of the task that called it" if inherited else f"its deadline of {self.hosted.deadline:g} s"
        )
        error = Timeout(f"The task ran past {which}.")
        self._stop(saying(State.FAILED, error.message), error)
        self._begin_watch()

    def _time_limit(self) -> asyncio.TimerHandle | None:
        if self.turn.deadline is None or (self.record.phase is Phase.SUSPENDED and not self.record.durable):
            return None
        left = (self.turn.deadline - self._log.now()) / 1000
        # A turn resumed past its deadline still gets a moment to find that it had finished.
        resumed = self.record.phase is Phase.RUNNING and not self.record.durable
        grace = min(self.hosted.deadline or 1, 1) if resumed else 0
        return asyncio.get_running_loop().call_later(max(left, grace), self._overdue)

    async def _work_apart(self, work: Callable[[BackendTurn], Awaitable[None]]) -> None:
        worker = asyncio.create_task(self._work(work), name="anya2a-turn")
        try:
            await self._watch()
        finally:
            self.turn.stop()
            worker.cancel()
        if not worker.done():
            self.turn.count_until(worker)
            await asyncio.wait([worker], timeout=_UNWIND_WAIT)

    async def _work_here(self, work: Callable[[BackendTurn], Awaitable[None]]) -> None:
        self._worker, self._context = asyncio.current_task(), copy_context()
        if self._cancel or self._stopping:
            self._begin_watch()
        try:
            await self._work(work)
        except asyncio.CancelledError:
            watcher, worker = self._watcher, self._worker
            if not (watcher and worker and watcher.done() and not watcher.cancelled()) or worker.uncancel():
                if watcher:  # It was not the watcher that canceled this task.
                    watcher.cancel()
                raise
        finally:
            self._worker = None
        if self._watcher:
            await self._watcher  # It may be telling the agent of a cancel.

    def _begin_watch(self) -> None:
        async def stop_worker() -> None:
            await self._watch()
            self.turn.stop()
            if self._worker:
                self._worker.cancel()

        if self._worker and not self._watcher:
            self._watcher = asyncio.create_task(stop_worker(), name="anya2a-watch", context=self._context)

    async def _watch(self) -> None:
        """Obey cancels until the turn is to stop."""
        self._alerted = asyncio.Event()
        while not self._stopping:
            if self._cancel:
                await self._obey_cancel()
            else:
                await self._alerted.wait()
                self._alerted.clear()

    async def _work(self, work: Callable[[BackendTurn], Awaitable[None]]) -> None:
        record = self.record
        try:
            if record.phase is Phase.QUEUED:
                await self.turn.wait_in_line()
                signed_in = record.principal.by == "token"
                async with self._slots.one_for(record.owner, signed_in=signed_in) if self._slots else nullcontext():
                    self._journal.move(Move.START)
                    await self._journal.flush()
                    await work(self.turn)
            else:
                await work(self.turn)
        except Undelivered as undelivered:
            await self._fail(undelivered.error, undelivered=True)
        except Error as error:
            await self._fail(error)
        except Failure as error:
            if not (self._stopping or self.turn.excess):
                logger.error("Task %s of %s: %s", record.id, self.hosted.id, error, exc_info=error.__cause__)
                self.exception = error
                self._stop(saying(State.FAILED, str(error)))
        except BaseException as error:  # Such as a CancelledError that the agent's own code let out.
            is_stopped = self.turn.over or (self._worker and self._worker.cancelling())
            if isinstance(error, GeneratorExit) or (is_stopped and not isinstance(error, Exception)):
                raise
            if self.turn.excess is None and not (self.turn.over and record.durable):
                logger.exception("Task %s of %s failed", record.id, self.hosted.id)
                self.exception = error
        else:
            if self.turn.excess is None:
                self._stop(self.turn.outcome or _COMPLETED)
        finally:
            if self.turn.excess:
                await self._fail(self.turn.excess)
            self._stop(_FAILED)

    async def _fail(self, error: Error, *, undelivered: bool = False) -> None:
        if self._stopping:
            return
        why = Quoted(error.message) if isinstance(error, AgentError) else error.message
        logger.warning("Task %s of %s: %s", self.record.id, self.hosted.id, why)
        outcome, self.exception = failure(error), error
        if undelivered and self.turn.is_answer:
            # The answer never reached the agent, so its question stands.
            asked = await despite_faults(partial(snapshots.event_at, self._log, self.record.id, self.record.turn - 1))
            outcome = asked if isinstance(asked, StatusUpdate) else outcome
        self._undelivered = undelivered and not self._stopping
        self._stop(outcome, error)

    async def _obey_cancel(self) -> None:
        try:
            async with asyncio.timeout(CANCEL_WAIT):
                note = await self.hosted.agent().cancel(self.turn)
        except Exception as error:
            if not self.turn.away:
                logger.warning("Task %s of %s was not canceled: %r", self.record.id, self.hosted.id, error)
                await despite_faults(partial(self._log.drop_cancel, self.record.id))
                self._cancel = False
                self._feed.wake()
                return
            note = UNCONFIRMED  # Or nothing could end the wait for an agent that is gone.
        # An end that the agent reached first stands. Anything else that it did meanwhile gives way.
        if self._outcome is None or self._outcome.status.state not in TERMINAL or self.error:
            self._stopping, self._undelivered = True, False
            self._outcome, self.error = saying(State.CANCELED, note), None

    async def _settle(self) -> None:
        """Commit the outcome, for as long as that takes."""
        try:
            if self._outcome is not None:
                failed = self._outcome.status.state is State.FAILED
                cause = self._cause() if failed else None
                await self.turn.settle(self._outcome, undelivered=self._undelivered, cause=cause)
            elif self.record.durable and self._journal.phase is not Phase.QUEUED:
                self.suspended = True
                self.turn.suspend(self._suspension)
            await self._journal.flush()
            self.settled = self._outcome.status.state if self._outcome else None
        except LeaseLost:
            logger.warning("Task %s was taken over by another process", self.record.id)
            self.error = self.turn.sole_message = None

    def _cause(self) -> str | None:
        error = self.exception
        if isinstance(error, Failure):  # Its words are the caller's, and say less than what it wraps.
            error = error.__cause__ or error
        return cause_of(error) if error else self.turn.cause
