"""Reading tasks' steps and trees. Steps are written with a task's events."""

import msgspec

from anya2a._model import exact
from anya2a._model.steps import Entry, Kept
from anya2a._model.stored import Record
from anya2a._model.usage import Usage
from anya2a._store import rows
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector


class Steps:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def of_turn(self, task_id: str, turn: int) -> list[Entry]:
        return [Entry(*row) for row in await self._db.rows("steps", id=task_id, turn=turn)]

    async def kept(self, task_id: str) -> list[Kept]:
        """What a retry took over."""
        found = [entry.body for entry in await self.of_turn(task_id, 0) if entry.body]
        return msgspec.json.decode(found[0], type=list[Kept]) if found else []

    async def retry_under(self, digest: str) -> str | None:
        """The id of the retry that has this key."""
        return next((task_id for _, task_id in await self._db.rows("sent", digest=digest)), None)

    async def in_brief(self, task_ids: list[str]) -> list[tuple[str, int, Entry]]:
        """Each entry after its task's id and its turn, with no results and no notes."""
        found = await self._db.rows("steps_in_brief", list=exact.dumps(task_ids).decode())
        return [(task_id, turn, Entry(*rest)) for task_id, turn, *rest in found]

    async def endings(self, task_ids: list[str]) -> dict[str, tuple[Usage, str | None]]:
        """Each task's usage, and the cause of its failure."""
        found = await self._db.rows("endings", list=exact.dumps(task_ids).decode())
        return {task_id: (exact.loads(usage or b"{}"), cause) for task_id, usage, cause in found}

    async def descendants(self, record: Record) -> list[Record]:
        """In the order that they were made."""
        return await self._db.read(lambda db: rows.records(db, "descendants", rows.family_keys(record)))


def keep(db: Connector, record: Record, kept: list[Kept]) -> None:
    rows.insert_step(db, record, 0, Entry("kept", "note", "", "done", record.started, exact.dumps(kept), at=db.now()))
