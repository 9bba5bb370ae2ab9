"""Readers of the log.

A reader is a cursor. One that keeps up takes each commit from memory; one that does not reads the log, so
a slow reader costs no memory and a late one misses nothing.
"""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Self

from anya2a._hub.events.gathering import Gatherer
from anya2a._model.errors import StorageError, TaskNotFound
from anya2a._model.task import LogEvent
from anya2a._store.log import Log


@dataclass(slots=True, eq=False)
class Feed:
    """What this process knows of one task's newest events."""

    task_id: str
    _among: dict[str, "Feed"]
    gatherer: Gatherer
    users: int = 0
    #: Turns in this process that append to the task. With none, only the log knows its head.
    writers: int = 0
    #: Callers that wait on a cancel. Its refusal adds no event, so any commit elsewhere wakes them.
    cancellers: int = 0
    head: int = 0
    #: The events of the last commit, ending at `head`.
    tail: list[LogEvent] = field(default_factory=list)
    #: The log is refusing this task's events.
    failure: StorageError | None = None
    #: Its holder is gone, and this process cannot take over.
    abandoned: bool = False
    version: int = 0
    _waiting: list[asyncio.Future[None]] = field(default_factory=list)

    def __enter__(self) -> Self:
        self.users += 1
        return self

    def __exit__(self, *exc: object) -> None:
        self.users -= 1
        if not self.users:
            del self._among[self.task_id]
        elif len(self._waiting) > 2 * self.users:  # Readers may come and go for days with no event.
            self._waiting = [each for each in self._waiting if not each.done()]

    def publish(self, head: int, committed: list[LogEvent]) -> None:
        self.head, self.tail, self.failure, self.abandoned = head, committed, None, False
        self.wake()

    def wake(self) -> None:
        self.version += 1
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_result(None)
        self._waiting.clear()

    def changed(self) -> asyncio.Future[None]:
        self._waiting.append(waiter := self.gatherer.loop.create_future())
        return waiter

    def since(self, cursor: int) -> list[LogEvent] | None:
        """The events past `cursor`, or None if only the log can say."""
        behind = self.head - cursor
        if 0 < behind <= len(self.tail):
            return self.tail[-behind:]
        return [] if behind <= 0 and self.writers else None


class Feeds:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._gatherer = Gatherer()
        self._closed = False
        self._opened = asyncio.Event()
        self.open: dict[str, Feed] = {}

    def using(self, task_id: str) -> Feed:
        """For `with`. The feed is kept for as long as anyone is inside one."""
        if (feed := self.open.get(task_id)) is None:
            feed = self.open[task_id] = Feed(task_id, self.open, self._gatherer)
            if len(self.open) == 1:
                self._opened.set()
        return feed

    async def in_use(self) -> None:
        """Wait until some task is being read or written, so that an idle process does not wake to look."""
        if not self.open:
            self._opened.clear()
            await self._opened.wait()

    async def follow(self, task_id: str, cursor: int) -> AsyncGenerator[list[LogEvent]]:
        """Every event past `cursor`, in order. It ends only when this process can expect no more."""
        with self.using(task_id) as feed:
            while events := await self.past(feed, cursor):
                cursor += len(events)
                yield events
                del events  # A reader may now be idle for days.

    async def past(self, feed: Feed, cursor: int) -> list[LogEvent]:
        """Wait for the next events past `cursor`. There are none only when this process can expect no more."""
        while True:
            version = feed.version
            events = feed.since(cursor)
            if events is None:
                events = [event for batch in await self._log.batches(feed.task_id, cursor) for event in batch.events]
                if not events and await self._log.task(feed.task_id) is None:
                    raise TaskNotFound  # Retention removed it from under a slow reader.
            if events:
                return events
            if feed.version != version:
                continue
            if feed.failure:
                raise type(feed.failure)(feed.failure.message, task_id=feed.task_id)
            if self._closed or feed.abandoned:
                return []
            await feed.changed()

    async def refresh(self) -> None:
        """Wake the readers of tasks that another process has appended to."""
        if foreign := [task_id for task_id, feed in self.open.items() if not feed.writers]:
            for task_id, head in (await self._log.heads(foreign)).items():
                if (feed := self.open.get(task_id)) and head > feed.head:
                    feed.publish(head, [])
                elif feed and feed.cancellers:
                    feed.wake()

    def set_abandoned(self, task_ids: set[str]) -> None:
        for task_id, feed in self.open.items():
            if feed.abandoned != (task_id in task_ids):
                feed.abandoned = not feed.abandoned
                feed.wake()

    def close(self) -> None:
        self._closed = True
        for feed in self.open.values():
            feed.wake()
