"""The log: each task is an append-only run of numbered events.

A task has one writer at a time, its holder. Every change of holder raises the task's epoch, and an append
under an old epoch is refused. An append costs the same however long the task is.
"""

import asyncio
import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from typing import Any, Self

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code
from anya2a._model.phases import Phase
from anya2a._model.stored import Batch, Cap, Record
from anya2a._model.task import Query
from anya2a._store import caps, rows
from anya2a._store.accounts import AccountRows
from anya2a._store.activity import Activity
from anya2a._store.admissions import Admissions
from anya2a._store.audit import AuditRows
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector, Location, Work
from anya2a._store.keys import Keys
from anya2a._store.personas import Personas
from anya2a._store.records import Append, Claim, Scope, now_ms, read_events
from anya2a._store.retention import Retention
from anya2a._store.steps import Steps
from anya2a._store.webhooks import Webhooks

#: A read stops at the first append that takes it past this, which bounds what a reader holds.
READ_BYTES = 256 * 1024
#: Later than any task, and within a signed 64-bit column.
_END_OF_TIME = 2**62


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.activity = Activity(database)
        self.accounts = AccountRows(database)
        self.admissions = Admissions(database)
        self.audit = AuditRows(database)
        self.keys = Keys(database)
        self.personas = Personas(database)
        self.retention = Retention(database)
        self.steps = Steps(database)
        self.webhooks = Webhooks(database)

    @classmethod
    async def open(cls, location: Location, *, flush: bool = True) -> Self:
        return cls(await Database.open(location, flush=flush))

    async def close(self) -> None:
        await self.database.close()

    def now(self) -> int:
        """The time by the database's clock."""
        return now_ms() + self.database.skew

    # Writing

    async def claim(
        self, seen: Record, wanted: Record, change: Append | None = None, limits: Sequence[Cap] = ()
    ) -> Claim | None:
        """Take a task that no living process holds. None if it has moved on since `seen`, or meets a limit.

        `wanted` has the new holder, definition and project. `change` is committed with the claim.
        """

        def work(db: Connector) -> Claim | None:
            # Every replica finds the same tasks due. Should no other claim this one, the next sweep finds it again.
            now = rows.locked_if_free(db, seen.id)
            if not (now and rows.is_claimable(now, seen) and now.answered == seen.answered) or caps.reached(db, limits):
                return None
            record = rows.claim(db, wanted)
            if change is not None:
                rows.append(db, record, change)
            return rows.claim_of(db, seen.id)

        return await self.database.write(caps.under(limits, work))

    def append(self, record: Record, change: Append) -> asyncio.Future[bool]:
        """False if the record's epoch is no longer the task's."""
        return self.database.write(lambda db: rows.append(db, record, change))

    async def let_go(self, record: Record) -> None:
        """Make a turn lapse at once, by giving it a holder that has no lease."""
        await self.database.change("set_holder", id=record.id, epoch=record.epoch, holder="nobody")

    async def join_line(self, record: Record) -> int | None:
        """The task's place in its context's line, which it is given if it has none. None under an old epoch."""

        def work(db: Connector) -> int | None:
            now = rows.locked(db, record.id)
            return rows.join_line(db, now)[0] if now and now.epoch == record.epoch else None

        return await self.database.write(work)

    def post_cancel(self, task_id: str) -> asyncio.Future[None]:
        def work(db: Connector) -> None:
            if (now := rows.locked(db, task_id)) and now.phase is not Phase.ENDED:
                db.run("post", {"id": task_id, "kind": "cancel", "question": None, "body": None})

        return self.database.write(work)

    async def drop_cancel(self, task_id: str) -> None:
        await self.database.change("delete_posted", id=task_id, kind="cancel")

    def renew_lease(self, holder: str, length: int) -> asyncio.Future[None]:
        return self.database.write(_renewal(holder, length))

    def renew_lease_from_thread(self, holder: str, length: int) -> Future[None]:
        return self.database.write_from_thread(_renewal(holder, length))

    async def end_lease(self, holder: str) -> None:
        await self.database.change("end_lease", holder=holder)

    # Reading

    async def task(self, task_id: str) -> Record | None:
        return await self._record("task", id=task_id)

    async def task_named(self, owner: str, agent: str, name: str) -> Record | None:
        return await self._record("task_named", owner=owner, agent=agent, name=name)

    async def due(self) -> list[Record]:
        """The tasks that need a process: lapsed ones, queued ones with no holder, and idle ones with a cancel."""
        return await self._records("due_tasks")

    async def woken(self, after: Record | None, limit: int) -> list[Record]:
        """The next durable tasks whose time has come, or whose child has settled."""
        wake, task_id = (after.wake, after.id) if after else (-1, "")
        return await self._records("woken_tasks", after=wake, after_id=task_id, limit=limit)

    async def unfinished_durable(self) -> list[str]:
        """Their ids, all at once. No index has them in order, so a query for one page would read them all."""
        return sorted({task_id for (task_id,) in await self.database.rows("unfinished_durable_ids")})

    async def tasks(self, task_ids: list[str]) -> list[Record]:
        return await self._records("listed_tasks", list=exact.dumps(task_ids).decode())

    async def suspended(self, agent: str, project: str, before: int) -> list[Record]:
        return await self._records("suspended_tasks", agent=agent, project=project, before=before)

    async def signalled(self, holder: str) -> list[Record]:
        """The holder's tasks that have something in their inboxes."""
        return await self._records("signalled_tasks", holder=holder)

    async def first_in_context(self, owner: str, agent: str, context_id: str) -> Record | None:
        return await self._record("first_in_context", owner=owner, agent=agent, context_id=context_id)

    async def ahead_of(self, record: Record, place: int) -> Record | None:
        """The task that is just before this place, in the line of the record's context."""
        return await self._record("task_ahead", place=place, **rows.context_keys(record))

    async def saved(self, task_id: str) -> bytes | None:
        return next((saved for (saved,) in await self.database.rows("saved", id=task_id)), None)

    async def context_saved(self, record: Record) -> bytes | None:
        return next((saved for _, saved in await self.database.rows("context", **rows.context_keys(record))), None)

    async def posted_answer(self, task_id: str) -> tuple[str, bytes] | None:
        """The answer in the task's inbox, after the id of its question."""
        return next(iter(await self.database.rows("posted_answer", id=task_id)), None)

    async def held(self, holder: str) -> set[str]:
        return {task_id for (task_id,) in await self.database.rows("held_tasks", holder=holder)}

    async def heads(self, task_ids: Collection[str]) -> dict[str, int]:
        return dict(await self.database.rows("heads", list=exact.dumps(list(task_ids)).decode()))

    async def context_sizes(self, owner: str, agent: str, context_id: str) -> list[tuple[str, str, str, int]]:
        """The id, project, definition and bytes of each task of a context that has begun, newest first."""
        return await self.database.rows("context_sizes", owner=owner, agent=agent, context_id=context_id)

    async def whole_tasks(self, task_ids: list[str]) -> dict[str, list[Batch]]:
        def work(db: Connector) -> dict[str, list[Batch]]:
            tasks: dict[str, list[Batch]] = {task_id: [] for task_id in task_ids}
            for task_id, head, at, body in db.run("events_of_tasks", {"list": exact.dumps(task_ids).decode()}):
                tasks[task_id].append(Batch(head, at, read_events(body)))
            return tasks

        return await self.database.read(work)

    async def batches(self, task_id: str, after: int, *, artifacts: bool = True, sends: bool = True) -> list[Batch]:
        """The next events past number `after`. Empty at the end. Unwanted `artifacts` and `sends` come if small."""

        def work(db: Connector) -> list[Batch]:
            batches, size = [], 0
            keys = {"id": task_id, "after": after, "artifacts": artifacts, "sends": sends, "bytes": READ_BYTES}
            cursor = db.run("events", keys)
            for head, at, body in cursor:
                batches.append(Batch(head, at, read_events(body)[after - head :] if body else []))
                if (size := size + len(body or b"")) > READ_BYTES:
                    break
            cursor.close()
            return batches

        return await self.database.read(work)

    async def page(self, scope: Scope, query: Query) -> tuple[list[Record], str, int]:
        """One page of tasks, the token of the next, and how many match in all."""
        before, _, before_id = (query.page_token or f"{_END_OF_TIME}_z").partition("_")
        if not (
            before.isascii() and before.isdigit() and len(before) < 20 and int(before) <= _END_OF_TIME and before_id
        ):
            raise AgentError("Invalid params: the page token is not one of ours.", code=Code.INVALID_PARAMS)
        by = (
            "everyone"
            if scope.owner is None
            else "context"
            if query.context_id
            else "agent"
            if scope.agent
            else "owner"
        )
        keys = {
            **scope.keys(),
            "context_id": query.context_id,
            "state": query.state,
            "since": math.ceil(round(query.since.timestamp() * 1000, 3)) if query.since else 0,
        }
        limit = query.page_size
        records = await self._records(f"page_of_{by}", before=int(before), before_id=before_id, limit=limit + 1, **keys)
        # The stored totals are by owner and agent alone.
        filtered = query.context_id or query.state or query.since or any(" " in each for each in scope.among or ())
        [(total,)] = await self.database.rows(f"{'count' if filtered else 'total'}_of_{by}", **keys)
        token = f"{records[limit - 1].updated}_{records[limit - 1].id}" if len(records) > limit else ""
        return records[:limit], token, total

    async def _record(self, query: str, **keys: Any) -> Record | None:
        return next(iter(await self._records(query, **keys)), None)

    async def _records(self, query: str, **keys: Any) -> list[Record]:
        return await self.database.read(lambda db: rows.records(db, query, keys))


def _renewal(holder: str, length: int) -> Work[None]:
    def work(db: Connector) -> None:
        db.run("renew_lease", {"holder": holder, "length": length, "now": db.now()})

    return work
