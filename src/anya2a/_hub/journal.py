"""A turn's pen: it numbers events, commits them in order, and only then shows them to readers.

Adding does not wait for the commit, so events that come faster than the disk share one.
"""

import asyncio
from collections.abc import Callable

from anya2a._hub.feed import Feed
from anya2a._model.errors import Error, StorageError
from anya2a._model.task import ArtifactUpdate, LogEvent, StatusUpdate
from anya2a._store.connector import Stalled
from anya2a._store.log import Log
from anya2a._store.records import Append, E, Record, freeze

#: What an event counts for beyond its bytes, so that a flood of tiny ones also meets the bounds.
_EVENT_WEIGHT = 256
#: A turn with this much uncommitted waits for the log.
_BACKLOG = 256 * 1024
_RETRY_SECONDS = 0.5


class LeaseLost(Error):
    """Another process has taken the task over."""


def appending(change: Append, event: E) -> E:
    """Put an event in an append, and return it as the log will give it back."""
    event, body = freeze(event)
    change.bodies.append(body)
    change.head += 1
    if type(event) is not ArtifactUpdate:
        change.artifacts_only = False
        if isinstance(event, StatusUpdate) and event.status.timestamp:
            change.state, change.updated = event.status.state, round(event.status.timestamp.timestamp() * 1000)
    return event


class Journal:
    def __init__(self, log: Log, feed: Feed, record: Record) -> None:
        self._log = log
        self._feed = feed
        self._record = record
        self._loop = asyncio.get_running_loop()
        self._committed = record.head
        self._next = Append(record.head)
        self._events: list[LogEvent] = []
        self._dirty = self._busy = False
        self._backlog = 0
        self._waiting: list[asyncio.Future[None]] = []  # For the commit of `_next`.
        self._sent: list[asyncio.Future[None]] = []  # For the commit under way.
        #: The weight of all that was added.
        self.spent = 0
        #: Why nothing more is being committed.
        self.error: StorageError | LeaseLost | None = None
        self.on_error: Callable[[], None] | None = None

    @property
    def behind(self) -> bool:
        return self._backlog > _BACKLOG

    def change(self) -> Append:
        """The append that will be committed next, for the caller to add to at once."""
        if self.error:
            raise self.error
        if not self._dirty:
            self._dirty = True
            if not self._busy:
                self._feed.pacer.soon(self._send)
        return self._next

    def add(self, event: LogEvent) -> None:
        change = self.change()
        self._events.append(appending(change, event))
        weight = len(change.bodies[-1]) + _EVENT_WEIGHT
        self._backlog += weight
        self.spent += weight

    async def flush(self) -> None:
        """Wait until all that was added is committed."""
        self._send()
        if self._busy:
            waiter = self._loop.create_future()
            (self._waiting if self._dirty else self._sent).append(waiter)
            await waiter
        if self.error:
            raise self.error

    def retry(self) -> None:
        """After a storage error, go on from the last commit."""
        if isinstance(self.error, StorageError):
            self.error = None

    def _send(self) -> None:
        if self._busy or not self._dirty:
            return
        self._busy = True
        change, events = self._next, self._events
        self._next, self._events, self._dirty, self._backlog = Append(change.head), [], False, 0
        self._sent, self._waiting = self._waiting, []
        self._submit(change, events)

    def _submit(self, change: Append, events: list[LogEvent]) -> None:
        self._log.append(self._record, change).add_done_callback(lambda done: self._done(done, change, events))

    def _done(self, done: asyncio.Future[bool], change: Append, events: list[LogEvent]) -> None:
        error, head = done.exception(), change.head
        if isinstance(error, Stalled):  # A turn outlasts an outage of any length.
            self._loop.call_later(_RETRY_SECONDS, self._submit, change, events)
            return
        if error is None and done.result():
            self._committed = head
            if events:
                self._feed.publish(head, events)
        else:
            self.error = error if isinstance(error, StorageError) else LeaseLost("Another process took over the task.")
            # What was added meanwhile goes too, or the log would have a gap.
            self._next, self._events, self._dirty, self._backlog = Append(self._committed), [], False, 0
            self._sent += self._waiting
            self._waiting = []
            if self.on_error:
                self.on_error()
        for waiter in self._sent:
            if not waiter.done():
                waiter.set_result(None)
        self._sent, self._busy = [], False
        if self._waiting:
            self._send()
        elif self._dirty:
            self._feed.pacer.soon(self._send)
