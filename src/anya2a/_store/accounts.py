"""All that is stored for one account: writing it out, and removing it."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec

from anya2a._model import exact
from anya2a._model.stored import Record
from anya2a._store import rows
from anya2a._store.database import Database, connect
from anya2a._store.drivers.connector import Connector, Location
from anya2a._store.retention import AT_ONCE, remove_task

#: The tables that have an owner, and those that belong to a task. A test checks that none is missing.
OF_ACCOUNT = ("api_keys", "personas", "contexts", "audit")
OF_TASK = ("events", "steps", "inbox", "webhooks", "sends", "chats", "words")


class AccountRows:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def unfinished(self, owner: str) -> list[Record]:
        """Some of them, if there are many."""
        return await self._db.read(
            lambda db: rows.records(db, "unfinished_of_owner", {"owner": owner, "limit": AT_ONCE})
        )

    async def remove_keys(self, owner: str) -> int:
        return await self._db.write(lambda db: db.run("erase_api_keys", {"owner": owner}).rowcount)

    async def remove_tasks(self, tasks: list[tuple[str, str, str, str]]) -> None:
        """Each is its id, its owner, its agent and its context. Whatever still runs for one can store nothing more."""

        def work(db: Connector) -> None:
            for task in tasks:
                remove_task(db, *task)

        await self._db.write(work)

    async def remove_rest(self, owner: str) -> dict[str, int]:
        """How many tasks and personas there were. The audit trail stays."""
        removed = 0
        while tasks := await self._db.rows("tasks_of_owner", owner=owner, limit=AT_ONCE):
            await self.remove_tasks(tasks)
            removed += len(tasks)

        def work(db: Connector) -> int:
            db.run("erase_contexts", {"owner": owner})
            db.run("erase_counts", {"owner": owner})
            return db.run("erase_personas", {"owner": owner}).rowcount

        return {"tasks": removed, "personas": await self._db.write(work)}


def purge(location: Location) -> None:
    """Leave nothing of the rows that were deleted."""
    with closing(connect(location, create=False)) as db:
        try:
            db.run("rebuild_word_index", {})  # A full-text index keeps a word after its last row has gone.
            db.purge()
        except db.errors as error:
            raise db.failure(error) from error


def export(location: Location, owner: str) -> Iterator[bytes]:
    """One JSON object, in pieces, as the log is at one moment. It has the rows as they are, less keys' hashes."""
    with closing(connect(location, create=False)) as db:
        try:
            with db.whole(writing=False):
                yield b'{"account":%b' % exact.dumps(owner)
                for table in OF_ACCOUNT:
                    yield b',\n"%b":%b' % (table.encode(), exact.dumps(_objects(db, table, owner=owner)))
                yield b',\n"tasks":['
                for number, (task_id,) in enumerate(db.run("export_task_ids", {"owner": owner}).fetchall()):
                    [task] = _objects(db, "task", id=task_id)
                    task |= {table: _objects(db, table, id=task_id) for table in OF_TASK}
                    yield b"%b\n%b" % (b"," if number else b"", exact.dumps(task))
                yield b"]}\n"
        except db.errors as error:
            raise db.failure(error) from error


def _objects(db: Connector, table: str, **keys: str) -> list[dict[str, Any]]:
    cursor = db.run(f"export_{table}", keys)
    names = [column[0] for column in cursor.description]
    return [
        {
            name: msgspec.Raw(value) if isinstance(value, bytes) else value
            for name, value in zip(names, row, strict=True)
        }
        for row in cursor
    ]
