"""Work on all the tasks of an agent. It goes in small transactions, so that other writes are not held up."""

from anya2a._store import rows
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector

#: Tasks in one transaction, which every send waits behind.
AT_ONCE = 200
_DELETES = ("events", "steps", "task_webhooks", "inbox", "sends", "chats", "words", "empty_context")


class Retention:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def agents(self) -> list[str]:
        """Every agent that has tasks, whoever owns them."""
        return [agent for (agent,) in await self._db.rows("all_agents_with_tasks")]

    async def remove_ended(self, agent: str, before: int, project: str, definition: str | None) -> None:
        """Remove the tasks of this project or definition that ended before a time, and the contexts this empties.

        A task stays while a webhook has yet to get its events, and while any task of its tree does.
        """

        def remove(db: Connector) -> None:
            for first in found:
                for task in (first, *db.run("rest_of_tree", {"id": first[0]}).fetchall()):
                    remove_task(db, *task)

        which = {"agent": agent, "before": before, "project": project, "definition": definition}
        while found := await self._db.rows("expired_tasks", limit=AT_ONCE, **which):
            await self._db.write(remove)

    async def without_project(self) -> list[tuple[str, str]]:
        """The agents and definitions of tasks from format 1, which stored no project."""
        return await self._db.rows("definitions_without_project")

    async def set_project(self, agent: str, definition: str, project: str) -> None:
        while await self._db.change("set_project", agent=agent, definition=definition, project=project, limit=AT_ONCE):
            pass


def remove_task(db: Connector, task_id: str, owner: str, agent: str, context_id: str) -> None:
    """With its context, if it is the last in that."""
    keys = {"id": task_id, "owner": owner, "agent": agent, "context_id": context_id}
    rows.count(db, owner, agent, -db.run("delete_task", keys).rowcount)
    for what in _DELETES:
        db.run(f"delete_{what}", keys)
