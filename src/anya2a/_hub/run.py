"""One turn, from the commit that accepts it to the commit that settles it.

The agent works in a task of its own. Whatever it does, the supervisor here records exactly one outcome,
unless the lease is lost or the turn is left for another process to resume.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

from msgspec import Struct

from anya2a._hub import snapshots
from anya2a._hub.feed import Feed
from anya2a._hub.journal import Journal, LeaseLost
from anya2a._hub.stamps import failure, saying, stamped
from anya2a._hub.turn import Finder, LiveTurn
from anya2a._model.errors import AgentError, BadReply, Error, Quoted, StorageError, Timeout
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.limits import MAX_REPLY
from anya2a._model.task import PAUSED, TERMINAL, Send, State, StatusUpdate
from anya2a._store.log import Log
from anya2a._store.records import Claim, Record, read_saved

logger = logging.getLogger("anya2a.turns")

INTERRUPTED = "The task was interrupted: the process running it stopped. It was not run again."

#: Seconds that an agent gets to stop work elsewhere, and then to unwind.
CANCEL_WAIT = 8
_UNWIND_WAIT = 3
_LINE_LOOK = 0.1


class Hosted(Struct, frozen=True):
    """An agent that a hub runs."""

    id: str
    agent: Agent
    #: Equal in two processes only if either could carry on the other's turns. It holds no secret.
    definition: str
    #: Seconds that a turn may take.
    deadline: float | None = None
    max_reply: int = MAX_REPLY


Work = Callable[[Turn], Awaitable[None]]


class Run:
    def __init__(
        self,
        log: Log,
        feed: Feed,
        hosted: Hosted,
        claim: Claim,
        request: Send,
        find: Finder,
    ) -> None:
        self._log = log
        self._feed = feed
        self.hosted = hosted
        self._alerted: asyncio.Future[None] | None = None
        self._journal = Journal(log, feed, claim.record)
        self._ahead = claim.ahead
        self._cancel = claim.record.cancel
        self._stopping = False
        self._leaving = False
        self._outcome: StatusUpdate | None = None
        self.record: Record = claim.record
        self.turn = LiveTurn(log, self._journal, claim, request, hosted.max_reply, find)
        #: What ended the turn, for its sender to be told.
        self.error: Error | None = None
        #: Another process began the turn.
        self.inherited = False
        #: The state that this process committed as the turn's end.
        self.settled: State | None = None

    @property
    def resumable(self) -> bool:
        return self.hosted.agent.resumes and (self.turn.has_saved or self.inherited)

    @property
    def given_up(self) -> bool:
        """We failed the task, and its agent may not know."""
        failed = self._outcome is not None and self._outcome.status.state is State.FAILED
        return failed and isinstance(self.error, Timeout | BadReply | StorageError)

    def notice(self, record: Record) -> None:
        """Take in a cancel or an answer that was stored for this task."""
        if record.answer:
            self.turn.notice_answer()
        if record.cancel:
            self._cancel = True
            self._alert()

    def leave(self) -> None:
        """Stop without an outcome, because another process has the task or will resume it."""
        self._leaving = True
        self._stop()

    def interrupt(self) -> None:
        self._stop(saying(State.FAILED, INTERRUPTED))

    def _stop(self, outcome: StatusUpdate | None = None, error: Error | None = None) -> None:
        if not self._stopping:
            self._stopping, self._outcome, self.error = True, outcome, error
            self._alert()

    def _alert(self) -> None:
        if self._alerted and not self._alerted.done():
            self._alerted.set_result(None)

    def _overdue(self) -> None:
        error = Timeout(f"The task ran past its deadline of {self.hosted.deadline:g} s.")
        self._stop(saying(State.FAILED, error.message), error)

    async def supervise(self, work: Work) -> None:
        worker = asyncio.create_task(self._work(work), name="anya2a-turn")
        timer = None
        if self.hosted.deadline is not None and self.record.state not in PAUSED:
            left = self.hosted.deadline - (self._log.now() - self.record.started) / 1000
            # A turn resumed past its deadline still gets a moment to find that it had finished.
            timer = asyncio.get_running_loop().call_later(max(left, min(self.hosted.deadline, 1)), self._overdue)
        self._journal.on_error = self._alert
        try:
            while not (self._stopping or self._journal.error):
                if self._cancel:
                    await self._obey_cancel()
                else:
                    self._alerted = asyncio.get_running_loop().create_future()
                    await self._alerted
        finally:
            self.turn.over = True
            self._journal.on_error = None  # Or the two would keep each other, and the reply, in memory.
            if timer:
                timer.cancel()
            worker.cancel()
        if not worker.done():
            await asyncio.wait([worker], timeout=_UNWIND_WAIT)
        await self._settle()

    async def stop_elsewhere(self) -> bool:
        """Tell the agent to stop work on a task that ends here whatever it answers. True if it did stop."""
        self.turn.over = True
        try:
            async with asyncio.timeout(_UNWIND_WAIT):
                return await self.hosted.agent.cancel(self.turn) is None
        except Exception as error:
            logger.info("The agent of task %s did not confirm that it stopped: %r", self.record.id, error)
            return False

    async def _work(self, work: Work) -> None:
        try:
            if self._ahead:
                await self._wait_in_line()
            await work(self.turn)
        except Error as error:
            if not self._stopping:
                why = Quoted(error.message) if isinstance(error, AgentError) else error.message
                logger.warning("Task %s of %s: %s", self.record.id, self.hosted.id, why)
                self._stop(await self._outcome_of(error), error)
        except (Exception, SystemExit):
            logger.exception("Task %s of %s failed", self.record.id, self.hosted.id)
        else:
            self._stop(self.turn.outcome or saying(State.COMPLETED))
        finally:
            self._stop(saying(State.FAILED, "The agent failed with an error. The details are in its log."))

    async def _wait_in_line(self) -> None:
        """A conversation on a host's disk has one turn at a time, whichever processes run them."""
        while self._ahead & await self._log.running_beside(self.record):  # noqa: ASYNC110
            await asyncio.sleep(_LINE_LOOK)
        self.turn.context_saved = read_saved(await self._log.context_saved(self.record))

    async def _outcome_of(self, error: Error) -> StatusUpdate:
        if error.unsent and self.turn.is_answer:
            # The answer never reached the agent, so its question stands.
            question = await snapshots.event_at(self._log, self.record.id, self.record.turn - 1)
            if isinstance(question, StatusUpdate):
                return question
        return failure(error)

    async def _obey_cancel(self) -> None:
        try:
            async with asyncio.timeout(CANCEL_WAIT):
                note = await self.hosted.agent.cancel(self.turn)
        except Exception as error:
            logger.warning("Task %s of %s was not canceled: %r", self.record.id, self.hosted.id, error)
            try:
                await self._log.set_cancel(self.record.id, False)
            except StorageError as fault:
                self._stop(failure(fault), fault)
            self._cancel = False
            return
        # An end that the agent reached first stands. Anything else that it did meanwhile gives way.
        if self._outcome is None or self._outcome.status.state not in TERMINAL or self.error:
            self._stopping, self._leaving, self._outcome, self.error = True, False, saying(State.CANCELED, note), None

    async def _settle(self) -> None:
        """Commit the outcome, for as long as that takes."""
        for attempt in itertools.count():
            try:
                if self._outcome is not None:
                    if not isinstance(self.error, StorageError):
                        self.turn.close_text()
                    self._journal.add(stamped(self._outcome, self.record, self._log.now()))
                    self._journal.change().settles = True
                await self._journal.flush()
                self.settled = self._outcome.status.state if self._outcome else None
                return
            except LeaseLost:
                logger.warning("Task %s was taken over by another process", self.record.id)
                self.error = self.turn.sole_message = None
                return
            except StorageError as error:
                if self._leaving:
                    return
                if attempt:
                    # Not even the failure fits. Readers are told now, and the log when it has room.
                    self._feed.failure = error
                    self._feed.wake()
                    await asyncio.sleep(1)
                else:
                    logger.error("Task %s failed: %s", self.record.id, error.message)
                self._outcome, self.error, self.turn.sole_message = failure(error), error, None
                self._journal.retry()
