"""Delivery. A webhook's cursor moves only after its receiver has taken an event, so each comes in order, at least once.

Any gateway on the database may deliver any webhook, one at a time. A receiver, a host and an owner each have only a
share of the deliveries under way, so one that hangs holds up no other.
"""

import asyncio
import logging
import operator
from collections import Counter, deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._hub.events import snapshots
from anya2a._hub.hub import Hub
from anya2a._hub.tasks import as_update
from anya2a._model.errors import StorageError
from anya2a._model.fold import Fold
from anya2a._model.stored import Record
from anya2a._model.task import SETTLED, TERMINAL, ArtifactUpdate, StatusUpdate, StreamEvent
from anya2a._model.webhook import Webhook
from anya2a._store.log import Log
from anya2a._store.records import now_ms
from anya2a._store.webhooks import Delivery

logger = logging.getLogger("anya2a.webhooks")

#: Seconds between looks for events to post, which is how late one can be.
_LOOK_SECONDS = 0.2
#: Deliveries under way at once: in all, for one owner, for one of its hosts, and for one receiver there.
_SHARES = (512, 256, 64, 32)
#: What one look fetches, for a receiver and in all. It is more than a process can post before the next.
_FETCHED_EACH, _FETCHED = 256, 1024
#: Milliseconds for which a delivery is ours. It covers one POST.
_HOLD = 15_000
#: The wait doubles from the first to the longest. This many failures in a row take about a day.
_FIRST_WAIT = 500
_LONGEST_WAIT = 300_000
_MOST_FAILURES = 300
#: Before 1.0, progress is posted with the whole task only among its first events.
_WHOLE_EVENTS = 20


#: Posts an event. It gives None if the receiver took it, or else why not.
Post = Callable[[Webhook, StreamEvent], Awaitable[str | None]]
#: An owner, a host and a receiver. Each prefix of it is a key too, and has its entry in `_SHARES`.
_Key = tuple[str, ...]


class WebhookDelivery:
    def __init__(self, hub: Hub, post: Post) -> None:
        self._log, self._background = hub.log, hub.background
        self._post = post
        self._under_way = Counter[_Key]()
        #: What the last look found, and has yet to start. Only `_hold` makes one ours, so a stale one does no harm.
        self._waiting: dict[_Key, deque[Delivery]] = {}
        self._changed = asyncio.Event()

    def start(self) -> None:
        self._background.repeat(_LOOK_SECONDS, self._look, "webhooks")
        self._background.start(self._start_waiting(), "webhook-starts")

    async def _look(self) -> None:
        """Find the webhooks that have events to get."""
        found, self._waiting = await self._log.webhooks.due(_FETCHED_EACH, _FETCHED), {}
        for delivery in found:
            self._waiting.setdefault((delivery.owner, delivery.host, delivery.receiver), deque()).append(delivery)
        self._changed.set()

    async def _start_waiting(self) -> None:
        """Fill each place as soon as it is free, first for whoever has the fewest."""
        while await self._changed.wait():
            self._changed.clear()
            for key in sorted(self._waiting, key=self._counts):
                waiting = self._waiting[key]
                while waiting and all(map(operator.lt, self._counts(key), _SHARES)):
                    self._under_way.update(_prefixes(key))
                    self._background.start(self._deliver(waiting.popleft(), key), "webhook")
                if not waiting:
                    del self._waiting[key]

    def _counts(self, key: _Key) -> list[int]:
        return [self._under_way[each] for each in _prefixes(key)]

    async def _deliver(self, delivery: Delivery, key: _Key) -> None:
        try:
            with suppress(StorageError):  # The hold then runs out by itself.
                if await self._hold(delivery):
                    due: int | None = now_ms()
                    try:
                        due = await self._catch_up(delivery)
                    finally:
                        await asyncio.shield(self._log.webhooks.move(delivery, due))
        finally:
            self._under_way -= Counter(_prefixes(key))
            self._changed.set()

    async def _hold(self, delivery: Delivery) -> bool:
        if await self._log.webhooks.move(delivery, now_ms() + _HOLD):
            return True
        delivery.due = None  # No later move of ours can match.
        return False

    async def _catch_up(self, delivery: Delivery) -> int | None:
        """Post what the log has, and return when to look again."""
        record = await self._log.task(delivery.task_id)
        if record is None:
            return None
        async with aclosing(_to_post(self._log, record, delivery)) as events:
            async for number, event in events:
                if why := await self._post(delivery.webhook, event):
                    return _after_failure(delivery, why)
                delivery.delivered, delivery.failures = number, 0
                # The last is stored with the verdict below. A crash between two writes would leave it never done with.
                if number < record.head and not await self._hold(delivery):
                    return None
        delivery.delivered = record.head
        return None if record.state in TERMINAL else now_ms()


def _prefixes(key: _Key) -> list[_Key]:
    return [key[:length] for length in range(len(_SHARES))]


def _after_failure(delivery: Delivery, why: str) -> int | None:
    delivery.failures += 1
    gives_up = delivery.failures >= _MOST_FAILURES
    if gives_up or delivery.failures == 1:
        outcome = "It is given up" if gives_up else "It will be tried again"
        logger.warning("A webhook of task %s failed: %s. %s.", delivery.task_id, why.rstrip("."), outcome)
    return None if gives_up else now_ms() + min(_FIRST_WAIT << min(delivery.failures - 1, 20), _LONGEST_WAIT)


async def _to_post(log: Log, record: Record, delivery: Delivery) -> AsyncGenerator[tuple[int, StreamEvent]]:
    """What to post for the events up to the record's head, each with its event's number.

    1.0 takes each update. Earlier versions take a task, so they get one at each status. A whole one for each chunk or
    each report of progress would cost the square of an answer's length.
    """
    webhook, number = delivery.webhook, delivery.delivered
    whole = webhook.version != "1.0"
    shown, fold = snapshots.blank(webhook.task_id, record.context_id), None
    while number < record.head:
        events = [event for batch in await log.batches(record.id, number) for event in batch.events]
        if not events:
            return
        for event in events[: record.head - number]:
            number += 1
            if fold:
                fold.add(event)
            status = event.status if whole and isinstance(event, StatusUpdate) else None
            if number == delivery.opening or (status and (status.state in SETTLED or number <= _WHOLE_EVENTS)):
                fold = fold or Fold(await snapshots.snapshot(log, replace(record, head=number)))
                yield number, replace(fold.task(), id=shown.id)
                fold = fold if whole else None
            elif status and isinstance(event, StatusUpdate):
                yield number, replace(shown, status=status, metadata=event.metadata)
            elif not whole and isinstance(event, StatusUpdate | ArtifactUpdate):
                yield number, as_update(event, shown, number)
