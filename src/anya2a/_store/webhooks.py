"""Webhooks, each with a cursor into its task's events.

A process owns a webhook's delivery by moving `due` into the future. Every later change names the `due` that it
set, so a process that was overtaken finds out at its next step.
"""

import msgspec
from msgspec import Struct

from anya2a._model.webhook import Webhook
from anya2a._store.database import Database
from anya2a._store.records import Record, check_id


class Delivery(Struct):
    task_id: str
    owner: str
    #: The event at which the webhook was registered. It is posted as the whole task.
    opening: int
    #: The last event that the receiver has taken.
    delivered: int
    failures: int
    due: int | None
    webhook: Webhook


class Webhooks:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def put(self, record: Record, webhook: Webhook, opening: int, most: int) -> bool:
        """Add or replace one. False if the task already has the `most` that it may."""
        check_id(webhook.id, "a push notification config's id")
        keys = {"task_id": record.id, "id": webhook.id, "owner": record.owner, "body": msgspec.json.encode(webhook)}
        return await self._db.change("put_webhook", record.id, opening=opening, most=most, **keys)

    async def of(self, task_id: str) -> list[Webhook]:
        return [_read(body) for (body,) in await self._db.rows("webhooks_of", task_id=task_id)]

    async def delete(self, task_id: str, webhook_id: str) -> None:
        await self._db.change("delete_webhook", task_id=task_id, id=webhook_id)

    async def due(self, each_owner: int, limit: int) -> list[Delivery]:
        """Those with events to post, the longest waiting first, and only so many of `each_owner`."""
        rows = await self._db.rows("due_webhooks", each_owner=each_owner, limit=limit)
        return [Delivery(*row[:-1], _read(row[-1])) for row in rows]  # type: ignore[call-arg]

    async def move(self, delivery: Delivery, due: int | None) -> bool:
        """Store the progress, and when to go on: None for never. False if it was deleted or taken over."""
        due = due and due + self._db.skew  # The time is by our clock, and is stored by the database's.
        seen, delivery.due = delivery.due, due
        keys = {"task_id": delivery.task_id, "id": delivery.webhook.id, "seen": seen, "due": due}
        return await self._db.change("move_webhook", delivered=delivery.delivered, failures=delivery.failures, **keys)


def _read(body: bytes) -> Webhook:
    return msgspec.json.decode(body, type=Webhook)
