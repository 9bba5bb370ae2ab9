"""Summaries of tasks."""

from anya2a._model import exact
from anya2a._model.content import Message
from anya2a._model.stored import Tally
from anya2a._model.task import Send
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector
from anya2a._store.records import Scope, read_events

#: A first message that is larger than this, as one with a file may be, is not read for a listing.
_MOST_BYTES = 256 * 1024


class Activity:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def tallies(self, scope: Scope, since: int, step: int, periods: int) -> list[Tally]:
        query = "tallies_of_everyone" if scope.owner is None else "tallies_of_owner"
        rows = await self._db.rows(query, since=since, step=step, until=since + step * periods, **scope.keys())
        return [Tally(agent, *(int(number or 0) for number in numbers)) for agent, *numbers in rows]

    async def agents(self, owner: str, only: str | None = None) -> list[str]:
        """The agents that an owner has tasks with, whichever process ran them."""
        found = await self._db.rows("agent_with_tasks" if only else "agents_with_tasks", owner=owner, agent=only)
        return [agent for (agent,) in found]

    async def accounts(self) -> dict[str, int]:
        """How many tasks each account has, if it has any."""
        return dict(await self._db.rows("accounts"))

    async def conversations(self, scope: Scope, limit: int) -> list[tuple[str, int, Message | None]]:
        """The contexts of one agent that changed last: each one's id, when it changed, and its first message."""

        def work(db: Connector) -> list[tuple[str, int, str]]:
            changed: dict[str, int] = {}
            keys = {**scope.keys(), "ids": "[]", "before": 2**62, "limit": limit}
            while len(changed) < limit and (tasks := db.run("other_conversations", keys).fetchall()):
                for updated, _, context_id in sorted(tasks, reverse=True):
                    changed.setdefault(context_id, updated)
                keys |= {"ids": exact.dumps([*changed][:limit]).decode(), "before": min(tasks)[0]}
            first = dict(db.run("first_tasks", keys).fetchall())
            return [(each, updated, first[each]) for each, updated in changed.items() if each in first]

        found = await self._db.read(work)
        messages = await self.first_messages([task_id for _, _, task_id in found])
        return [(context_id, updated, messages.get(task_id)) for context_id, updated, task_id in found]

    async def first_messages(self, task_ids: list[str]) -> dict[str, Message]:
        rows = await self._db.rows("first_events", list=exact.dumps(task_ids).decode(), most=_MOST_BYTES)
        events = {task_id: read_events(body)[0] for task_id, body in rows if body}
        return {task_id: event.message for task_id, event in events.items() if isinstance(event, Send)}
