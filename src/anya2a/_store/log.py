"""The log: each task is an append-only run of numbered events.

A task has one writer at a time, its holder. Every change of holder raises the task's epoch, and an append
under an old epoch is refused. An append costs the same however long the task is.
"""

import asyncio
import math
from collections.abc import Collection
from typing import Any, Self

import msgspec

from anya2a._model import exact, persona
from anya2a._model.errors import AgentError, Code
from anya2a._model.task import Query
from anya2a._store.activity import Activity
from anya2a._store.connector import Connector, Location
from anya2a._store.database import Database
from anya2a._store.keys import Keys
from anya2a._store.personas import Personas
from anya2a._store.records import Append, Batch, Claim, Context, Record, now_ms, read_events
from anya2a._store.webhooks import Webhooks

#: A read stops at the first append that takes it past this, which bounds what a reader holds.
_READ_BYTES = 256 * 1024
#: Tasks removed in one transaction, so that other writes are not held up.
_REMOVE_AT_ONCE = 200
_END_OF_TIME = 2**62


class Log:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.activity = Activity(database)
        self.keys = Keys(database)
        self.personas = Personas(database)
        self.webhooks = Webhooks(database)

    @classmethod
    async def open(cls, location: Location, *, flush: bool = False) -> Self:
        return cls(await Database.open(location, flush=flush))

    async def close(self) -> None:
        await self._db.close()

    async def changed_elsewhere(self) -> bool:
        return await self._db.changed_elsewhere()

    def now(self) -> int:
        """The time by the database's clock."""
        return now_ms() + self._db.skew

    # Writing

    async def create(self, record: Record, first: Append, *, new_context: bool, bound: bool = False) -> Claim | None:
        """Store a new task. None if its name belongs to a task that has not finished.

        A context that is `bound` keeps to one definition, so this is also None if it has another.
        """

        def work(db: Connector) -> Claim | None:
            if bound:
                db.run("lock_name", {"name": record.context_id})
                if _definition(db, record) not in (None, record.definition):
                    return None
            if record.name is not None:
                keys = {"owner": record.owner, "agent": record.agent, "name": record.name}
                db.run("lock_name", keys)
                db.run("release_name", keys)
                if _records(db, "task_named", keys):
                    return None
            db.run("insert_task", msgspec.structs.astuple(record)[:12])
            _insert_events(db, record, first)
            _count(db, record.owner, record.agent, 1)
            return Claim(record, Context(record.id, stored=False)) if new_context else _claim(db, record, bound)

        return await self._db.write(work)

    async def claim(
        self, seen: Record, holder: str, change: Append | None = None, *, bound: bool = False
    ) -> Claim | None:
        """Become the holder of a paused, offered or lapsed task. None if the task has moved on since `seen` was read.

        `change` is committed with the claim. It either settles the task or begins a turn under `seen.definition`.
        """

        def work(db: Connector) -> Claim | None:
            keys = {**msgspec.structs.asdict(seen), "claimant": holder, "now": db.now()}
            db.run("lock_task", keys)
            if not db.run("claim", keys).rowcount:
                return None
            if seen.offered:
                db.run("end_lease", keys)
            if change is not None:
                if not change.settles:
                    db.run("begin_turn", keys)
                _append(db, msgspec.structs.replace(seen, epoch=seen.epoch + 1), change)
            return _claim(db, _records(db, "task", keys)[0], bound)

        return await self._db.write(work)

    def append(self, record: Record, change: Append) -> asyncio.Future[bool]:
        """False if the record's epoch is no longer the task's."""
        return self._db.write(lambda db: _append(db, record, change))

    async def set_cancel(self, task_id: str, cancel: bool) -> None:
        await self._db.change("set_cancel", id=task_id, cancel=cancel)

    async def post_answer(self, seen: Record, body: bytes) -> bool:
        """Leave a send for the holder of a task that is waiting for one. False if the task has moved on."""
        keys = {"id": seen.id, "epoch": seen.epoch, "head": seen.head, "answer": body}

        def work(db: Connector) -> bool:
            db.run("lock_task", keys)
            return db.run("post_answer", keys).rowcount > 0

        return await self._db.write(work)

    def renew_lease(self, holder: str, length: int) -> asyncio.Future[bool]:
        return self._db.change("renew_lease", holder=holder, length=length)

    async def end_lease(self, holder: str) -> None:
        await self._db.change("end_lease", holder=holder)

    async def remove_finished(self, before: int, definitions: dict[str, str]) -> None:
        """Remove the tasks of these agents and of personas that finished before a time, and the contexts this empties.

        A task stays while a webhook has yet to get its events.
        """
        agents = exact.dumps([f"{agent} {definition}" for agent, definition in definitions.items()]).decode()
        rows: list[dict[str, str]]

        def remove(db: Connector) -> None:
            for row in rows:
                _count(db, row["owner"], row["agent"], -db.run("delete_task", row).rowcount)
                for query in ("delete_events", "delete_task_webhooks", "delete_empty_context"):
                    db.run(query, row)

        keys = {"before": before, "list": agents, "personas": persona.PROVIDER, "limit": _REMOVE_AT_ONCE}
        while found := await self._db.rows("expired_tasks", **keys):
            rows = [dict(zip(("id", "owner", "agent", "context_id"), row, strict=True)) for row in found]
            await self._db.write(remove)

    async def set_chat(self, task_id: str, digest: str) -> None:
        await self._db.change("set_chat", id=task_id, chat=digest)

    async def take_chat(self, digest: str) -> Record | None:
        """The task that ended a chat history. Only one caller gets it, since a context goes on in only one way."""
        record = next(iter(await self._records("chat_task", chat=digest)), None)
        return record if record and await self._db.change("take_chat", id=record.id, chat=digest) else None

    # Reading

    async def task(self, task_id: str) -> Record | None:
        return next(iter(await self._records("task", id=task_id)), None)

    async def task_named(self, owner: str, agent: str, name: str) -> Record | None:
        return next(iter(await self._records("task_named", owner=owner, agent=agent, name=name)), None)

    async def lapsed(self) -> list[Record]:
        return await self._records("lapsed_tasks")

    async def offered(self) -> list[Record]:
        return await self._records("offered_tasks")

    async def context_definition(self, record: Record) -> str | None:
        """The definition that the tasks in this one's context were run under, if it has any."""
        return await self._db.read(lambda db: _definition(db, record))

    async def running_beside(self, record: Record) -> frozenset[str]:
        return await self._db.read(lambda db: _running_beside(db, record))

    async def context_saved(self, record: Record) -> bytes | None:
        return next((saved for _, saved in await self._db.rows("context", **_context_keys(record))), None)

    async def signalled(self, holder: str) -> list[Record]:
        """The holder's tasks that have a cancel or an answer waiting."""
        return await self._records("signalled_tasks", holder=holder)

    async def held(self, holder: str) -> set[str]:
        return {task_id for (task_id,) in await self._db.rows("held_tasks", holder=holder)}

    async def heads(self, task_ids: Collection[str]) -> dict[str, int]:
        return dict(await self._db.rows("heads", list=exact.dumps(list(task_ids)).decode()))

    async def context_tasks(self, owner: str, agent: str, context_id: str) -> list[str]:
        rows = await self._db.rows("context_tasks", owner=owner, agent=agent, context_id=context_id)
        return sorted(task_id for (task_id,) in rows)

    async def batches(self, task_id: str, after: int, *, artifacts: bool = True) -> list[Batch]:
        """The next events past number `after`. Empty at the end. Without `artifacts`, most of those are skipped."""

        def work(db: Connector) -> list[Batch]:
            batches, size = [], 0
            cursor = db.run("events", {"id": task_id, "after": after, "artifacts": artifacts, "bytes": _READ_BYTES})
            for head, at, body in cursor:
                batches.append(Batch(head, at, read_events(body)[after - head :]))
                if (size := size + len(body)) > _READ_BYTES:
                    break
            cursor.close()
            return batches

        return await self._db.read(work)

    async def page(self, owner: str, agent: str | None, query: Query) -> tuple[list[Record], str, int]:
        """One page of tasks, the token of the next, and how many match in all."""
        before, _, before_id = (query.page_token or f"{_END_OF_TIME}_z").partition("_")
        if not (
            before.isascii() and before.isdigit() and len(before) < 20 and int(before) <= _END_OF_TIME and before_id
        ):
            raise AgentError("Invalid params: the page token is not one of ours.", code=Code.INVALID_PARAMS)
        scope = "context" if query.context_id else "agent" if agent else "owner"
        keys = {
            "owner": owner,
            "agent": agent,
            "context_id": query.context_id,
            "state": query.state,
            "since": math.ceil(round(query.since.timestamp() * 1000, 3)) if query.since else 0,
        }
        limit = query.page_size
        records = await self._records(
            f"page_of_{scope}", before=int(before), before_id=before_id, limit=limit + 1, **keys
        )
        filtered = query.context_id or query.state or query.since
        [(total,)] = await self._db.rows(f"{'count' if filtered else 'total'}_of_{scope}", **keys)
        token = f"{records[limit - 1].updated}_{records[limit - 1].id}" if len(records) > limit else ""
        return records[:limit], token, total

    async def _records(self, query: str, **keys: Any) -> list[Record]:
        return await self._db.read(lambda db: _records(db, query, keys))


def _records(db: Connector, query: str, keys: dict[str, Any]) -> list[Record]:
    rows = db.run(query, {**keys, "now": db.now()}).fetchall()
    named = [dict(zip(Record.__struct_fields__, row, strict=True)) for row in rows]
    return msgspec.convert(named, list[Record], strict=False)


def _count(db: Connector, owner: str, agent: str, tasks: int) -> None:
    db.run("add_to_count", {"owner": owner, "agent": agent, "slot": db.slot, "tasks": tasks})


def _context_keys(record: Record) -> dict[str, str]:
    return {"context_id": record.context_id, "owner": record.owner, "agent": record.agent}


def _definition(db: Connector, record: Record) -> str | None:
    return next((definition for (definition,) in db.run("context_definition", _context_keys(record)).fetchall()), None)


def _running_beside(db: Connector, record: Record) -> frozenset[str]:
    keys = {**_context_keys(record), "id": record.id, "now": db.now()}
    return frozenset(task_id for (task_id,) in db.run("running_in_context", keys).fetchall())


def _claim(db: Connector, record: Record, bound: bool) -> Claim:
    context = _context(db, record)  # Which locks it, so of two claims at once, one sees the other.
    return Claim(record, context, _running_beside(db, record) if bound else frozenset())


def _context(db: Connector, record: Record) -> Context:
    """The task's context, which gets its row here if it has none."""
    keys = _context_keys(record)
    db.run("lock_name", {"name": record.context_id})
    if row := db.run("context", keys).fetchone():
        return Context(*row)
    tasks = db.run("context_tasks", keys).fetchall()
    context = Context(min((task_id for (task_id,) in tasks if task_id != record.id), default=record.id))
    _put_context(db, record, context)
    return context


def _put_context(db: Connector, record: Record, context: Context) -> None:
    db.run("put_context", (record.context_id, record.owner, record.agent, context.conversation, context.saved))


def _insert_events(db: Connector, record: Record, change: Append) -> bool:
    body = b"[%b]" % b",".join(change.bodies)
    values = (change.head, db.now(), change.artifacts_only, body, record.id, record.epoch)
    return db.run("insert_events", values).rowcount > 0


def _append(db: Connector, record: Record, change: Append) -> bool:
    if change.bodies and not _insert_events(db, record, change):
        return False
    if change.state is not None:
        query = "settle" if change.settles else "set_status"
        db.run(query, (change.state.value, change.updated, change.saved, record.id, record.epoch))
    elif change.saved is not None or not change.bodies:
        held = db.run("set_saved", (change.saved, record.id, record.epoch)).rowcount
        if not held:
            return False
    if change.takes_answer:
        db.run("clear_answer", {"id": record.id})
    if change.context is not None:
        _put_context(db, record, change.context)
    return True
