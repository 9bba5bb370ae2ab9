"""Summaries of one owner's tasks."""

from anya2a._model.content import Message
from anya2a._model.stored import Tally
from anya2a._model.task import Send
from anya2a._store.database import Database
from anya2a._store.records import Scope, read_events

#: A first message that is larger than this, as one with a file may be, is not read for a listing.
_MOST_BYTES = 256 * 1024


class Activity:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def tallies(self, scope: Scope, since: int, step: int, periods: int) -> list[Tally]:
        rows = await self._db.rows("tallies", since=since, step=step, until=since + step * periods, **scope.keys())
        return [Tally(agent, *(int(number or 0) for number in numbers)) for agent, *numbers in rows]

    async def agents(self, owner: str) -> list[str]:
        """The agents that an owner has tasks with, whichever process ran them."""
        return [agent for (agent,) in await self._db.rows("agents_with_tasks", owner=owner)]

    async def conversations(self, scope: Scope, limit: int) -> list[tuple[str, int, Message | None]]:
        """The contexts of one agent that changed last: each one's id, when it changed, and its first message."""
        rows = await self._db.rows("conversations", limit=limit, **scope.keys())
        return [(context_id, updated, await self.first_message(first)) for context_id, updated, first in rows]

    async def first_message(self, task_id: str) -> Message | None:
        rows = await self._db.rows("first_events", id=task_id, most=_MOST_BYTES)
        event = read_events(rows[0][0])[0] if rows and rows[0][0] else None
        return event.message if isinstance(event, Send) else None
