"""Webhooks, each with a cursor into its task's events.

A process owns a webhook's delivery by moving `due` into the future. Every later change names the `due` that it
set, so a process that was overtaken finds out at its next step.
"""

import hashlib

import msgspec
from msgspec import Struct

from anya2a._model.limits import MAX_WEBHOOKS
from anya2a._model.stored import Record
from anya2a._model.webhook import Webhook
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector


class Delivery(Struct):
    task_id: str
    owner: str
    #: Digests of the URL's host and port, and of those with its path. Empty for a webhook of format 1.
    host: str
    receiver: str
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

    async def put(self, record: Record, webhook: Webhook, opening: int) -> bool:
        """Add or replace one. False if the task already has as many as it may."""

        def work(db: Connector) -> bool:
            if fits := has_room(db, record, webhook):
                put(db, record, webhook, opening)
            return fits

        return await self._db.write(work)

    async def of(self, task_id: str) -> list[Webhook]:
        return [_read(body) for (body,) in await self._db.rows("webhooks_of", task_id=task_id)]

    async def delete(self, task_id: str, webhook_id: str) -> None:
        await self._db.change("delete_webhook", task_id=task_id, id=webhook_id)

    async def due(self, each_receiver: int, limit: int) -> list[Delivery]:
        """Those with events to post: of `each_receiver`, so many of those that have waited longest."""
        rows = await self._db.rows("due_webhooks", each_receiver=each_receiver, limit=limit)
        return [Delivery(*row[:-1], _read(row[-1])) for row in rows]  # type: ignore[call-arg]

    async def move(self, delivery: Delivery, due: int | None) -> bool:
        """Store the progress, and when to go on: None for never. False if it was deleted or taken over."""
        due = due and due + self._db.skew  # The time is by our clock, and is stored by the database's.
        seen, delivery.due = delivery.due, due
        keys = {"task_id": delivery.task_id, "id": delivery.webhook.id, "seen": seen, "due": due}
        return await self._db.change("move_webhook", delivered=delivery.delivered, failures=delivery.failures, **keys)


def has_room(db: Connector, record: Record, webhook: Webhook) -> bool:
    db.run("lock_task", {"id": record.id})
    return bool(db.run("other_webhooks", {"task_id": record.id, "id": webhook.id}).fetchone()[0] < MAX_WEBHOOKS)


def put(db: Connector, record: Record, webhook: Webhook, opening: int) -> None:
    keys = {"task_id": record.id, "id": webhook.id, "owner": record.owner, "body": msgspec.json.encode(webhook)}
    receiver = webhook.url.partition("#")[0].partition("?")[0]
    keys |= {"host": _digest("/".join(receiver.split("/")[:3]).lower()), "receiver": _digest(receiver)}
    db.run("put_webhook", {**keys, "opening": opening, "now": db.now()})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(body: bytes) -> Webhook:
    return msgspec.json.decode(body, type=Webhook)
