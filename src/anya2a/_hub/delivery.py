"""Delivery. A webhook's cursor moves only after its receiver has taken an event, so each comes in order, at least once.

Any gateway on the database may deliver any webhook, one at a time.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from anya2a._http.addresses import AddressRules
from anya2a._hub.events import snapshots
from anya2a._hub.tasks import as_update
from anya2a._model import exact
from anya2a._model.errors import StorageError
from anya2a._model.fold import Fold
from anya2a._model.task import SETTLED, TERMINAL, ArtifactUpdate, StatusUpdate
from anya2a._store.log import Log
from anya2a._store.records import Record, now_ms
from anya2a._store.webhooks import Delivery
from anya2a._wire.bindings.table import DIALECTS

if TYPE_CHECKING:
    from anya2a._http.outbound import Poster

logger = logging.getLogger("anya2a.webhooks")

LOOK_SECONDS = 0.2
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


class Courier:
    def __init__(self, log: Log, rules: AddressRules) -> None:
        self._log = log
        self._rules = rules
        self._poster: Poster | None = None
        self._under_way: dict[asyncio.Task[None], str] = {}

    async def look(self) -> None:
        """Start on the webhooks that have events to get."""
        busy = Counter(self._under_way.values())
        for delivery in await self._log.webhooks.due(_EACH_OWNER, _AT_ONCE - len(self._under_way)):
            if busy[delivery.owner] < _EACH_OWNER:
                busy[delivery.owner] += 1
                task = asyncio.create_task(self._deliver(delivery), name="anya2a-webhook")
                self._under_way[task] = delivery.owner
                task.add_done_callback(self._under_way.pop)

    async def aclose(self) -> None:
        for task in self._under_way:
            task.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)
        if self._poster:
            await self._poster.aclose()

    async def _deliver(self, delivery: Delivery) -> None:
        with suppress(StorageError):  # The hold then runs out by itself.
            if await self._hold(delivery):
                due: int | None = now_ms()
                try:
                    due = await self._catch_up(delivery)
                finally:
                    await asyncio.shield(self._log.webhooks.move(delivery, due))

    async def _hold(self, delivery: Delivery) -> bool:
        if await self._log.webhooks.move(delivery, now_ms() + _HOLD):
            return True
        delivery.due = None  # No later move of ours can match.
        return False

    async def _catch_up(self, delivery: Delivery) -> int | None:
        """Post what the log has, and return when to look again."""
        from anya2a._http.outbound import Poster  # aiohttp takes a fifth of a second to import.

        self._poster = self._poster or Poster(self._rules)
        record = await self._log.task(delivery.task_id)
        if record is None:
            return None
        async with aclosing(_bodies(self._log, record, delivery)) as bodies:
            async for number, body in bodies:
                if why := await self._poster.post(delivery.webhook, body):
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


async def _bodies(log: Log, record: Record, delivery: Delivery) -> AsyncGenerator[tuple[int, bytes]]:
    """What to post for the events up to the record's head, each with its event's number.

    1.0 takes each update. Earlier versions take a task, so they get one at each status. A whole one for each chunk or
    each report of progress would cost the square of an answer's length.
    """
    webhook, number = delivery.webhook, delivery.delivered
    codec, whole = DIALECTS[webhook.version].codec, webhook.version != "1.0"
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
                yield number, exact.dumps(codec.fresh().write_event(replace(fold.task(), id=shown.id)))
                fold = fold if whole else None
            elif status and isinstance(event, StatusUpdate):
                brief = replace(shown, status=status, metadata=event.metadata)
                yield number, exact.dumps(codec.fresh().write_event(brief))
            elif not whole and isinstance(event, StatusUpdate | ArtifactUpdate):
                yield number, exact.dumps(codec.write_event(as_update(event, shown, number)))
