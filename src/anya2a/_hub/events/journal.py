"""The writer of one turn. It numbers events, commits them in order, and only then shows them to readers.

Adding does not wait for the commit, so events that come faster than the disk share one. A commit that fails is tried
again for as long as the turn lives, and the turn is paused meanwhile by its own backlog.
"""

import asyncio
from collections.abc import Callable

from anya2a._hub.background import RETRY_SECONDS
from anya2a._hub.events.feed import Feed
from anya2a._model.errors import Error, StorageError
from anya2a._model.phases import Move, after
from anya2a._model.steps import Entry
from anya2a._model.stored import Record
from anya2a._model.task import LogEvent, StatusUpdate
from anya2a._store.drivers.connector import PATIENCE, Stalled
from anya2a._store.log import Log
from anya2a._store.records import Append, E, freeze

#: What an event counts for beyond its bytes, so that a flood of tiny ones also meets the bounds.
EVENT_WEIGHT = 256
#: A turn with this much uncommitted waits for the log.
_BACKLOG = 256 * 1024


class LeaseLost(Error):
    def __init__(self) -> None:
        super().__init__("Another process took over the task.")


def appending(change: Append, event: E) -> E:
    """Put an event in an append, and return it as the log will give it back."""
    event, body = freeze(event)
    change.bodies.append(body)
    change.events.append(event)
    change.head += 1
    if isinstance(event, StatusUpdate) and event.status.timestamp:
        change.state, change.updated = event.status.state, round(event.status.timestamp.timestamp() * 1000)
    return event


class Journal:
    def __init__(self, log: Log, feed: Feed, record: Record, on_lost: Callable[[], None]) -> None:
        self._log = log
        self._feed = feed
        self._record = record
        self._on_lost: Callable[[], None] | None = on_lost
        self._loop = feed.gatherer.loop
        self._next = Append(record.head)
        self._dirty = self._busy = self._lost = self._urgent = False
        self._backlog = 0
        self._waiting: list[asyncio.Future[None]] = []  # For the commit of `_next`.
        self._sent: list[asyncio.Future[None]] = []  # For the commit under way.
        #: As of all that was added.
        self.phase = record.phase
        #: The weight of all that was added.
        self.spent = 0
        #: It is given each commit's steps.
        self.on_steps: Callable[[list[Entry]], None] | None = None

    @property
    def behind(self) -> bool:
        return self._backlog > _BACKLOG

    @property
    def head(self) -> int:
        """The number of the last event that was added."""
        return self._next.head

    def change(self) -> Append:
        """The append that will be committed next, for the caller to add to at once."""
        if self._lost:
            raise LeaseLost
        if not self._dirty:
            self._dirty = True
            if not self._busy:
                self._feed.gatherer.soon(self._send)
        return self._next

    def add(self, event: LogEvent) -> None:
        change = self.change()
        appending(change, event)
        weight = len(change.bodies[-1]) + EVENT_WEIGHT
        self._backlog += weight
        self.spent += weight

    def move(self, move: Move, question: str | None = None) -> Append:
        change = self.change()
        self.phase = change.phase = after(self.phase, move)
        change.question = question
        return change

    def hurry(self) -> None:
        """Commit what was added without gathering more, since something waits on it."""
        self._urgent = self._dirty
        self._send()

    async def flush(self) -> None:
        """Wait until all that was added is committed."""
        self.hurry()
        if self._busy:
            waiter = self._loop.create_future()
            (self._waiting if self._dirty else self._sent).append(waiter)
            await waiter
        if self._lost:
            raise LeaseLost

    def close(self) -> None:
        """Try nothing again. It also frees the turn, which would otherwise wait for the garbage collector."""
        self._on_lost = self.on_steps = None

    def _send(self) -> None:
        if self._busy or not self._dirty:
            return
        self._busy, self._urgent = True, False
        change = self._next
        self._next, self._dirty, self._backlog = Append(change.head), False, 0
        self._sent, self._waiting = self._waiting, []
        self._submit(change, self._loop.time())

    def _submit(self, change: Append, since: float) -> None:
        self._log.append(self._record, change).add_done_callback(lambda done: self._done(done, change, since))

    def _done(self, done: asyncio.Future[bool], change: Append, since: float) -> None:
        error = done.exception()
        if isinstance(error, StorageError) and self._on_lost:
            # A server that is away comes back by itself. Any other fault may need a person, so readers are let go.
            if not isinstance(error, Stalled) and self._loop.time() > since + PATIENCE:
                self._feed.failure = error
                self._feed.wake()
            self._loop.call_later(RETRY_SECONDS, self._submit, change, since)
            return
        if committed := error is None and done.result():
            self._feed.failure = None
            if change.events:
                self._feed.publish(change.head, change.events)
        else:
            self._lost, self._dirty = True, False
            self._sent += self._waiting
            self._waiting = []
            if self._on_lost:
                self._on_lost()
        for waiter in self._sent:
            if not waiter.done():
                waiter.set_result(None)
        self._sent, self._busy = [], False
        if self._urgent:
            self._send()
        elif self._dirty:
            self._feed.gatherer.soon(self._send)
        if committed and change.steps and self.on_steps:
            self.on_steps(change.steps)
