"""The index of tasks' words. Nothing is written to it until someone searches, so it costs a send nothing.

A task has one row of terms, and each kind of database keeps a full-text index of its own on those rows. A row's number
begins with the time of its task's last change, so the index gives matches in the order of a list.
"""

import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from anya2a._model.listing import MOST_COUNTED, Filter
from anya2a._model.task import LogEvent, State
from anya2a._model.words import mark, words_in, words_of
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector, Locking
from anya2a._store.drivers.sqlite import Sqlite
from anya2a._store.records import Scope, read_events, read_saved

#: The numbers for tasks that last changed in one millisecond.
_EACH_MS = 2**16
#: Matches that are read at once. There is room for those that share a millisecond with the last that is wanted.
_MATCHES = MOST_COUNTED + 100
#: A word with this many letters also finds those that begin with it. A shorter one would have thousands to merge.
_SHORTEST_PREFIX = 4
#: Tasks that one query compares with their rows here.
_CHECKED = 2000
#: Seconds of reading for one transaction. Other reads wait that long, and other writes about as long.
_SLICE = 0.01
#: A task's events are read in this many runs, of about so many bytes. A large file thus hides nothing after it.
_READS, _BYTES = 4, 256 * 1024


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
        found = await self._db.rows("changed_since_indexed", since=since, agent=None, limit=10 * _CHECKED)
        return sorted({task_id for (task_id,) in found}, reverse=True) if len(found) < 10 * _CHECKED else None

    async def index(self, task_ids: list[str]) -> None:
        def read(db: Connector) -> list[dict[str, Any] | None]:
            made, stop = [], time.monotonic() + _SLICE
            for task_id in task_ids:
                made.append(_row_of(db, task_id))
                if time.monotonic() > stop:
                    break
            return made

        def write(db: Connector) -> None:
            # FTS5 begins a new segment at each row that is out of order.
            for row in (ordered := sorted(filter(None, made), key=lambda row: row["first"])):
                db.run("delete_words", row)
            for row in ordered:
                db.run("insert_words", row)

        while task_ids:
            made = await self._db.read(read)
            await self._db.write(Locking(["words"], write))
            task_ids = task_ids[len(made) :]


def matches(db: Connector, scope: Scope, wanted: Filter, state: State | None, latest: int) -> Iterator[list[str]]:
    """The ids of the tasks that have the text as an id, or have all its words. They come newest first, in batches."""
    marks = [
        *([mark("owner", scope.owner)] if scope.owner is not None else []),
        *([mark("agent", scope.agent)] if scope.agent else []),
        *([mark("context", wanted.context_id)] if wanted.context_id else []),
        *([mark("state", state)] if state else []),
    ]
    keys: dict[str, Any] = {"first": wanted.since * _EACH_MS, "next": (latest + 1) * _EACH_MS, "limit": _MATCHES}
    keys["query"] = _query(db, marks, mark("id", wanted.text), words_in(wanted.text))
    while found := db.run("matches", keys).fetchall():
        yield [task_id for _, task_id in found]
        if len(found) < _MATCHES:
            return
        keys["next"] = found[-1][0]


def _query(db: Connector, marks: list[str], as_id: str, words: list[str]) -> str:
    """Terms hold only letters, digits and a mark's sign, so none can be read as syntax."""
    whole, prefix, both, either = (
        ('"{}"', '"{}"*', " AND ", " OR ") if isinstance(db, Sqlite) else ("'{}'", "'{}':*", " & ", " | ")
    )
    each_word = both.join((prefix if len(word) >= _SHORTEST_PREFIX else whole).format(word) for word in words)
    text = either.join([whole.format(as_id), *([f"({each_word})"] if words else [])])
    return both.join([*map(whole.format, marks), f"({text})"])


def _row_of(db: Connector, task_id: str) -> dict[str, Any] | None:
    """The version is read before the events, so a row is never taken for newer than it is."""
    if not (task := db.run("to_index", {"id": task_id}).fetchone()):
        return None
    version, updated, owner, agent, context_id, state, name, saved = task
    theirs = read_saved(saved)
    other_ids = {each for each in (name, theirs.get("task"), theirs.get("context")) if each and type(each) is str}
    marks = [mark("owner", owner), mark("agent", agent), mark("context", context_id), mark("state", state)]
    terms = " ".join([*marks, *(mark("id", each) for each in other_ids), *words_of(_events(db, task_id))])
    first = updated * _EACH_MS
    return {"id": task_id, "version": version, "terms": terms, "first": first, "next": first + _EACH_MS}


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
