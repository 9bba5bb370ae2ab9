"""The audit trail's rows. Their ids begin with their times, so the table needs no other order."""

import asyncio

import msgspec

from anya2a._model.audit import Act, AuditQuery
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector

#: Rows that one transaction removes.
_AT_ONCE = 2000


class AuditRows:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, act: Act) -> asyncio.Future[None]:
        return self._db.write(lambda db: insert(db, act))

    async def put_refusals(self, acts: list[Act]) -> None:
        """One that is stored already gets its new count."""

        def work(db: Connector) -> None:
            for act in acts:
                db.run("put_refusal", msgspec.structs.astuple(act))

        await self._db.write(work)

    async def read(self, query: AuditQuery) -> list[Act]:
        keys = msgspec.structs.asdict(query) | {"first": _first_id(query.since)}
        return [Act(*row) for row in await self._db.rows(_quickest(query), **keys)]

    async def keep_refusals(self, newest: int) -> None:
        await self._db.change("delete_old_refusals", keep=newest)

    async def remove_before(self, time: int) -> None:
        while await self._db.change("delete_old_acts", first=_first_id(time), limit=_AT_ONCE):
            pass


def insert(db: Connector, act: Act) -> None:
    db.run("insert_act", msgspec.structs.astuple(act))


def _quickest(query: AuditQuery) -> str:
    if query.only_refused:
        return "refusals"
    return "acts_of_subject" if query.subject else "acts_of_account" if query.account else "acts"


def _first_id(time: int) -> str:
    clock = f"{max(time, 0):012x}"
    return f"{clock[:8]}-{clock[8:]}"
