"""The index of tasks' words. Nothing is written to it until someone searches, so it costs a send nothing.

A task has one row of terms, and each kind of database keeps a full-text index of its own on those rows. A row's number
begins with the time of its task's last change, so the index gives matches in the order of a list.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from msgspec import Struct

from anya2a._model import exact
from anya2a._model.listing import MOST_FOUND, Filter
from anya2a._model.task import LogEvent, State
from anya2a._model.words import mark, words_in, words_of
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector, Locking
from anya2a._store.drivers.sqlite import Sqlite
from anya2a._store.records import Scope, read_events, read_saved

#: The numbers for tasks that last changed in one millisecond.
_EACH_MS = 2**16
#: Matches that are read at once: a few more than a search counts.
_MATCHES = MOST_FOUND + 10
#: Tasks that one query compares with their rows here, and the most that one lists as out of date.
_CHECKED, _MOST_STALE = 500, 10_000
#: Seconds of reading for one transaction. Other reads wait that long, and other writes about as long.
_SLICE = 0.01
#: A task's events are read in this many runs, of about so many bytes. A large file thus hides nothing after it.
_READS, _BYTES = 4, 256 * 1024


class _Row(Struct):
    task_id: str
    version: str
    terms: str
    #: The first number of its millisecond, and how many rows of that millisecond are before it in its transaction.
    lowest: int
    nth: int = 0


class Words:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def all_stale(self) -> AsyncIterator[list[str]]:
        """The ids of the tasks whose rows are missing or out of date, newest first."""
        before = "\U0010ffff"
        while checked := await self._db.rows("indexed_or_not", before_id=before, limit=_CHECKED):
            yield [task_id for task_id, is_indexed in checked if not is_indexed]
            before = checked[-1][0]

    async def stale_since(self, since: int) -> list[str] | None:
        """The same, among those that are running or have changed since a time. None if there are too many to list."""
        found = await self._db.rows("changed_since_indexed", since=since, agent=None, limit=_MOST_STALE)
        return sorted({task_id for (task_id,) in found}, reverse=True) if len(found) < _MOST_STALE else None

    async def index(self, task_ids: list[str]) -> None:
        while task_ids:
            done, rows = await self._db.read(partial(_some_rows, task_ids))
            await self._db.write(Locking(["words"], partial(_replace, task_ids[:done], rows)))
            task_ids = task_ids[done:]


def matches(
    db: Connector, scope: Scope, wanted: Filter, state: State | None, latest: int
) -> Iterator[tuple[list[str], int]]:
    """The ids of the tasks that have the text as an id, or have all its words.

    They come newest first, in batches, each with a time after which none of the rest changed.
    """
    marks = [
        *([mark("owner", scope.owner)] if scope.owner is not None else []),
        *([mark("agent", scope.agent)] if scope.agent else []),
        *([mark("context", wanted.context_id)] if wanted.context_id else []),
        *([mark("state", state)] if state else []),
    ]
    keys: dict[str, Any] = {"first": wanted.since * _EACH_MS, "next": (latest + 1) * _EACH_MS, "limit": _MATCHES}
    as_id, words = mark("id", wanted.text), words_in(wanted.text)
    patterns = " ".join(f"%{term}%" for term in [*(words or [as_id]), *marks])
    keys |= {"query": _query(db, marks, as_id, words), "as_id": as_id, "patterns": patterns}
    while found := _next_matches(db, keys):
        yield [task_id for _, task_id in found], found[-1][0] // _EACH_MS
        if len(found) < _MATCHES:
            return
        keys["next"] = found[-1][0]


def _next_matches(db: Connector, keys: dict[str, Any]) -> list[Any]:
    db.run("use_bitmaps", {"setting": "on"})
    try:
        return db.run("matches", keys).fetchall()
    finally:
        db.run("use_bitmaps", {"setting": "off"})


def _query(db: Connector, marks: list[str], as_id: str, words: list[str]) -> str:
    """Terms hold only letters, digits and a mark's sign, so none can be read as syntax."""
    quoted, both, either = ('"{}"', " AND ", " OR ") if isinstance(db, Sqlite) else ("'{}'", " & ", " | ")
    ways = [quoted.format(as_id), *([f"({both.join(map(quoted.format, words))})"] if words else [])]
    return both.join([*map(quoted.format, marks), f"({either.join(ways)})"])


def _some_rows(task_ids: list[str], db: Connector) -> tuple[int, list[_Row]]:
    """How many of the tasks there was time for, and the rows of those that still exist."""
    rows: list[_Row] = []
    sharing, stop = Counter[int](), time.monotonic() + _SLICE
    for done, task_id in enumerate(task_ids):
        if done and time.monotonic() > stop:
            return done, rows
        if row := _row_of(db, task_id):
            row.nth = sharing[row.lowest]
            sharing[row.lowest] += 1
            rows.append(row)
    return len(task_ids), rows


def _replace(task_ids: list[str], rows: list[_Row], db: Connector) -> None:
    db.run("delete_listed_words", {"ids": exact.dumps(task_ids).decode()})
    db.run("insert_words", {"list": exact.dumps(rows).decode(), "each_ms": _EACH_MS})


def _row_of(db: Connector, task_id: str) -> _Row | None:
    """The version is read before the events, so a row is never taken for newer than it is."""
    if not (task := db.run("to_index", {"id": task_id}).fetchone()):
        return None
    version, updated, owner, agent, context_id, state, name, saved = task
    theirs = read_saved(saved)
    mixed_case = context_id != context_id.lower() and context_id  # Any other is found without this index.
    ids = (name, mixed_case, theirs.get("task"), theirs.get("context"))
    other_ids = {each for each in ids if each and type(each) is str}
    marks = [mark("owner", owner), mark("agent", agent), mark("context", context_id), mark("state", state)]
    terms = " ".join([*marks, *(mark("id", each) for each in other_ids), *words_of(_events(db, task_id))])
    return _Row(task_id, version, terms, updated * _EACH_MS)


def _events(db: Connector, task_id: str) -> Iterator[LogEvent]:
    head = 0
    for _ in range(_READS):
        size, rows = 0, 0
        cursor = db.run("events", {"id": task_id, "after": head, "artifacts": True, "sends": True, "bytes": _BYTES})
        for head, _, body in cursor:  # noqa: B007
            yield from read_events(body)
            size, rows = size + len(body), rows + 1
            if size > _BYTES or rows == 500:  # As PostgreSQL's query does by itself.
                break
        else:
            return
        cursor.close()
