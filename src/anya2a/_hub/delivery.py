"""Delivery. A webhook's cursor moves only after its receiver has taken an event, so each comes in order, at least once.

Any gateway on the database may deliver any webhook, one at a time.
"""

import asyncio
import logging
from collections import Counter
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
#: Deliveries under way at once, in all and for one owner.
_AT_ONCE = 256
_EACH_OWNER = 16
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


class WebhookDelivery:
    def __init__(self, hub: Hub, post: Post) -> None:
        self._log, self._background = hub.log, hub.background
        self._post = post
        self._under_way = Counter[str]()

    def start(self) -> None:
        self._background.repeat(_LOOK_SECONDS, self._look, "webhooks")

    async def _look(self) -> None:
        """Start on the webhooks that have events to get."""
        for delivery in await self._log.webhooks.due(_EACH_OWNER, _AT_ONCE - self._under_way.total()):
            if self._under_way[delivery.owner] < _EACH_OWNER:
                self._under_way[delivery.owner] += 1
                self._background.start(self._deliver(delivery), "webhook")

    async def _deliver(self, delivery: Delivery) -> None:
        try:
            with suppress(StorageError):  # The hold then runs out by itself.
                if await self._hold(delivery):
                    due: int | None = now_ms()
                    try:
                        due = await self._catch_up(delivery)
                    finally:
                        await asyncio.shield(self._log.webhooks.move(delivery, due))
        finally:
            self._under_way -= Counter([delivery.owner])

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
