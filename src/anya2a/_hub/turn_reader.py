"""What the sender of a message reads: its turn's events as they are committed, up to the one that settles it."""

from collections.abc import Sequence

from anya2a._hub.events.feed import Feed
from anya2a._hub.run import Run
from anya2a._hub.scheduler import Scheduler
from anya2a._model.content import Message, TextPart
from anya2a._model.errors import AgentError, Error, OutcomeUnknown, Timeout
from anya2a._model.task import SETTLED, LogEvent, State, Status, StatusUpdate

ABANDONED = Status(
    State.UNKNOWN,
    Message(
        (TextPart("The task is interrupted: the process running it stopped, and this one does not know its agent."),),
        id="interrupted",
    ),
)
#: It ends a turn that was running elsewhere. It is not in the log, so it has no number.
GONE = StatusUpdate(ABANDONED)


class TurnReader:
    __slots__ = ("_error", "_feed", "_outside", "_run", "_scheduler", "cursor", "has_more")

    def __init__(self, scheduler: Scheduler, feed: Feed, run: Run | None, cursor: int, outside: bool) -> None:
        """A sender that is `outside` this process is told of most errors by the failed task alone."""
        self._scheduler, self._feed, self._run, self._outside = scheduler, feed, run, outside
        self._error: Error | None = None
        #: The number of the last event that was given.
        self.cursor = cursor
        self.has_more = True

    async def next(self) -> Sequence[LogEvent]:
        """If an error ended the turn, that is raised in place of the last event."""
        if self._error:
            raise self._error
        events = await self._scheduler.feeds.past(self._feed, self.cursor)
        if not events:
            self.has_more = False
            return [] if self._scheduler.closing else [GONE]
        for count, event in enumerate(events):
            if type(event) is StatusUpdate and event.status.state in SETTLED:
                self._error = self._error_to_tell(event.status.state)
                self.has_more = self._error is not None
                events = events[: count if self._error else count + 1]
                break
        else:
            if self._run and (cause := self._run.turn.overdue) and not self._outside:
                kind = Timeout if isinstance(cause, Timeout) else OutcomeUnknown
                why = f"Outcome unknown: {cause.message} The task waits for its agent."
                self._error = kind(why, task_id=self._feed.task_id)
        self.cursor += len(events)
        return events

    def _error_to_tell(self, state: State) -> Error | None:
        error = self._run.error if self._run else None
        if error is None or (self._outside and state is State.FAILED and not isinstance(error, AgentError)):
            return None
        error.task_id = self._feed.task_id
        return error
