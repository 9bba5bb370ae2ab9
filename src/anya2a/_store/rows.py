"""The steps that transactions on a task are made of. Each runs on the database's thread."""

import itertools
from typing import Any

import msgspec

from anya2a._model import exact
from anya2a._model.phases import Phase
from anya2a._model.steps import Entry
from anya2a._model.stored import Record
from anya2a._model.task import SETTLED, ArtifactUpdate, Send, State
from anya2a._store.drivers.connector import Connector
from anya2a._store.records import Append, Claim, Context, Holds

#: An append that is larger than this gets a row for each kind of event. A few pages cost little to read in vain.
_SPLIT_BYTES = 16 * 1024
#: An append never has two sends in a row.
_KINDS: dict[type, Holds] = {ArtifactUpdate: Holds.ARTIFACTS, Send: Holds.ONE_SEND}
_ONLY_ARTIFACTS = {ArtifactUpdate}


def records(db: Connector, query: str, keys: dict[str, Any]) -> list[Record]:
    return msgspec.convert(db.run(query, {**keys, "now": db.now()}).fetchall(), list[Record], strict=False)


def locked(db: Connector, task_id: str) -> Record | None:
    """The task, which no one else can change until this transaction ends."""
    db.run("lock_task", {"id": task_id})
    return next(iter(records(db, "task", {"id": task_id})), None)


def locked_if_free(db: Connector, task_id: str) -> Record | None:
    """Like `locked`, but None if another process has it locked now."""
    is_free = db.run("try_lock_task", {"id": task_id}).fetchone()
    return next(iter(records(db, "task", {"id": task_id})), None) if is_free else None


def is_claimable(now: Record | None, seen: Record) -> bool:
    """The task has not moved on since `seen` was read, and no living process holds it."""
    unchanged = now is not None and (now.epoch, now.head, now.holder) == (seen.epoch, seen.head, seen.holder)
    return now is not None and unchanged and (now.holder is None or now.lapsed)


def claim(db: Connector, wanted: Record) -> Record:
    """Give a locked task its new holder, definition and project."""
    db.run("claim", msgspec.structs.asdict(wanted))
    return msgspec.structs.replace(wanted, epoch=wanted.epoch + 1)


def claim_of(db: Connector, task_id: str) -> Claim:
    [record] = records(db, "task", {"id": task_id})
    return Claim(record, context_of(db, record), db.run("saved", {"id": task_id}).fetchone()[0])


def count(db: Connector, owner: str, agent: str, tasks: int) -> None:
    db.run("add_to_count", {"owner": owner, "agent": agent, "slot": db.slot, "tasks": tasks})


def context_keys(record: Record) -> dict[str, Any]:
    return {"context_id": record.context_id, "owner": record.owner, "agent": record.agent}


def context_of(db: Connector, record: Record) -> Context:
    """The task's context, which gets its row here if it has none."""
    keys = context_keys(record)
    db.run("lock_name", {"name": record.context_id})
    if row := db.run("context", keys).fetchone():
        return Context(*row)
    tasks = db.run("context_tasks", keys).fetchall()
    context = Context(min((task_id for (task_id,) in tasks if task_id != record.id), default=record.id))
    _put_context(db, record, context)
    return context


def next_place(db: Connector, record: Record) -> tuple[int, bool]:
    """The place in its context's line for a task that has none, and whether it may run at once.

    A task shares the place of an ancestor, which may be waiting for it.
    """
    keys = {**context_keys(record), "root": record.root, "depth": record.depth}
    db.run("lock_name", {"name": record.context_id})
    if record.root and (shared := db.run("ancestors_place", keys).fetchone()):
        return shared[0], False
    last = db.run("last_place", keys).fetchone()
    return (last[0] + 1, False) if last else (1, True)


def join_line(db: Connector, record: Record) -> tuple[int, bool]:
    if record.place is not None:
        return record.place, False
    place, first = next_place(db, record)
    db.run("set_place", {"id": record.id, "place": place})
    return place, first


def insert_events(db: Connector, record: Record, change: Append) -> bool:
    for head, holds, bodies in _rows(change):
        if not db.insert_events((head, db.now(), int(holds), record.id, record.epoch), bodies):
            return False
    return True


def append(db: Connector, record: Record, change: Append) -> bool:
    """False, with nothing written, if the record's epoch is no longer the task's."""
    if change.bodies and not insert_events(db, record, change):
        return False
    if change.steps and not all(insert_step(db, record, record.turn, entry) for entry in change.steps):
        return False
    fenced = change.bodies or change.steps
    status = (change.state and str(change.state), change.updated, change.saved)
    if change.phase is not None:
        phase = (str(change.phase), change.question, change.opening, change.leaves_line, change.settles)
        if not db.run("set_phase", (*status, *phase, record.id, record.epoch)).rowcount:
            return False
        _after_move(db, record, change)
    elif (any(status) or not fenced) and not db.run("set_status", (*status, record.id, record.epoch)).rowcount:
        return False
    if change.takes_answer:
        db.run("delete_posted", {"id": record.id, "kind": "answer"})
    if change.state is State.CANCELED or (record.parent and change.phase is Phase.ENDED):
        db.run("delete_posted", {"id": record.id, "kind": "cancel"})
    if change.progresses:
        db.run("clear_crashes", {"id": record.id})
    if change.context is not None:
        _put_context(db, record, change.context)
    return True


def insert_step(db: Connector, record: Record, turn: int, entry: Entry) -> bool:
    return db.run("insert_step", (turn, *msgspec.structs.astuple(entry), record.id, record.epoch)).rowcount > 0


def family_keys(record: Record) -> dict[str, Any]:
    return {"id": record.id, "root": record.root or record.id}


def _after_move(db: Connector, record: Record, change: Append) -> None:
    """What a change of phase means for the task's own row, and for its parent's and its descendants'."""
    if change.suspension:
        children = exact.dumps(change.suspension.children).decode()
        db.run("suspend", {"id": record.id, "wake": change.suspension.wake, "list": children})
    elif record.durable and change.settles and change.phase is Phase.SUSPENDED:
        db.run("end_replay", {"id": record.id})  # The function has returned, so an answer begins a new turn.
    if change.usage or change.cause:
        db.run("set_ending", {"id": record.id, "usage": change.usage, "cause": change.cause})
    if change.undelivered:
        db.run("free_send", {"id": record.id, "question": change.question})
        db.run("free_chat", {"id": record.id, "question": change.question})
    if change.phase is Phase.ENDED and change.state is not State.COMPLETED:
        db.run("cancel_descendants", family_keys(record))
    if record.parent and change.state in SETTLED:
        db.run("wake_parent", {"id": record.parent})


def _rows(change: Append) -> list[tuple[int, Holds, list[bytes]]]:
    if sum(map(len, change.bodies)) <= _SPLIT_BYTES:
        alike = {*map(type, change.events)} <= _ONLY_ARTIFACTS
        return [(change.head, Holds.ARTIFACTS if alike else Holds.ANYTHING, change.bodies)]
    first, end, rows = change.head - len(change.bodies), 0, []
    for holds, alike_kinds in itertools.groupby(_KINDS.get(type(each), Holds.ANYTHING) for each in change.events):
        start, end = end, end + len(list(alike_kinds))
        rows.append((first + end, holds, change.bodies[start:end]))
    return rows


def _put_context(db: Connector, record: Record, context: Context) -> None:
    db.run("put_context", (record.context_id, record.owner, record.agent, context.conversation, context.saved))
