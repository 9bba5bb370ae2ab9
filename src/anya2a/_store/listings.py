"""Lists of tasks that take about as long in a large log as in a small one.

A list is merged from a few runs of keys. Each run is read from an index in the list's order, or is short anyway, as
that of the tasks which are running is. No index is here that a send which completes would have to write to.
"""

import re
from collections.abc import Collection
from typing import Any

from anya2a._model import exact
from anya2a._model.errors import Declined
from anya2a._model.listing import MOST_COUNTED, MOST_FOUND, Filter, Listing
from anya2a._model.task import State
from anya2a._store import rows, words
from anya2a._store.database import Database
from anya2a._store.drivers.connector import Connector
from anya2a._store.records import Scope

#: When a task last changed, and its id.
_Key = tuple[int, str]
#: Later than any task, in a number that `words` can scale.
_START: _Key = (2**46, "")
_TOKEN = re.compile(r"([0-9]{1,13})_([^\0]+)")


async def listing(
    database: Database, scope: Scope, wanted: Filter, interrupted: Collection[str], token: str, size: int
) -> Listing:
    """`interrupted` has the ids of the tasks that are, which only a hub can tell."""
    after = _TOKEN.fullmatch(token)
    if token and not after:
        raise Declined("invalid", "The page token is not one of ours.")
    before = (int(after[1]), after[2]) if after else _START
    return await database.read(lambda db: _Reading(db, scope, wanted, set(interrupted)).page(before, size))


async def open_among(database: Database, task_ids: Collection[str]) -> set[str]:
    """Those that have not ended."""
    found = await database.rows("open_tasks", ids=exact.dumps([*task_ids]).decode()) if task_ids else []
    return {task_id for (task_id,) in found}


class _Reading:
    def __init__(self, db: Connector, scope: Scope, wanted: Filter, interrupted: set[str]) -> None:
        self._db, self._scope, self._wanted, self._interrupted = db, scope, wanted, interrupted
        self._keys = {**scope.keys(), "context_id": wanted.context_id, "since": wanted.since}
        self._keys["answerable"] = int(wanted.answerable)
        self._by = "agent" if scope.agent else "owner"
        #: Its runs are whole accounts, which is quick only where most of an account's tasks match.
        self._is_broad = not (
            wanted.text or wanted.context_id or wanted.interrupted or {*wanted.states} - {State.COMPLETED}
        )

    def page(self, before: _Key, size: int) -> Listing:
        most = MOST_FOUND if self._wanted.text else MOST_COUNTED
        if (total := self._total()) is not None:
            is_exact, keys = True, self._newest(before, size + 1)
        elif self._is_broad and self._scope.owner is None:
            state = State.COMPLETED if self._wanted.states else None
            [(total,)] = self._run(f"count_by_{self._by}", _START, most + 1, state)
            is_exact, keys = total <= most, self._newest(before, size + 1)
        else:
            total = len(keys := self._newest(_START, most + 1))
            is_exact, keys = total <= most, keys if before == _START else self._newest(before, size + 1)
        listed = exact.dumps([task_id for _, task_id in keys[:size]]).decode()
        records = {each.id: each for each in rows.records(self._db, "listed_tasks", {"list": listed})}
        found = [records[task_id] for _, task_id in keys[:size] if task_id in records]
        token = "{}_{}".format(*keys[size - 1]) if len(keys) > size else ""
        return Listing(found, token, total if is_exact else most, is_exact)

    def _total(self) -> int | None:
        """The stored totals are by owner and agent alone."""
        if self._wanted != Filter() or any(" " in each for each in self._scope.among or ()):
            return None
        by = "everyone" if self._scope.owner is None else self._by
        return int(self._db.run(f"total_of_{by}", self._keys).fetchone()[0])

    def _newest(self, before: _Key, limit: int) -> list[_Key]:
        states: Collection[State | None] = self._wanted.states or [None]
        keys = {key for state in states for key in self._in_state(state, before, limit + len(self._interrupted))}
        return sorted(filter(self._fits, keys), reverse=True)[:limit]

    def _fits(self, key: _Key) -> bool:
        return (key[1] in self._interrupted) == self._wanted.interrupted

    def _in_state(self, state: State | None, before: _Key, limit: int) -> list[_Key]:
        wanted = self._wanted
        if wanted.text:
            return self._searched(state, before, limit)
        if wanted.interrupted:
            return self._among(self._interrupted, state, before)
        if wanted.context_id:
            return self._run("newest_of_context", before, limit, state, named=wanted.context_id)
        if not self._is_broad and state is not State.COMPLETED:
            return self._run("newest_idle", before, limit, state) + self._run("newest_held", before, limit, state)
        if self._scope.owner is not None:
            return self._run(f"newest_of_{self._by}", before, limit, state)
        keys: list[_Key] = []
        owners = [each for each in self._run(f"newest_by_{self._by}", before, limit, state) if each[0] is not None]
        for updated, owner in sorted(owners, reverse=True):
            if len(keys) == limit and updated < keys[-1][0]:
                break
            theirs = self._run(f"newest_of_{self._by}", before, limit, state, owner=owner)
            keys = sorted(keys + theirs, reverse=True)[:limit]
        return keys

    def _searched(self, state: State | None, before: _Key, limit: int) -> list[_Key]:
        """A task's own id and its context's need no index of words."""
        wanted = self._wanted
        found: list[_Key] = []
        spellings = {wanted.text, wanted.text.lower()}
        named = self._among(spellings, state, before)
        for each in spellings:
            named += self._run("newest_of_context", before, limit, state, named=each)
        for task_ids, rest in words.matches(self._db, self._scope, wanted, state, before[0]):
            found += filter(self._fits, self._among(task_ids, state, before))
            if sum(updated > rest for updated, _ in found) >= limit:
                break
        return named + found

    def _among(self, task_ids: Collection[str], state: State | None, before: _Key) -> list[_Key]:
        return self._run("newest_listed", before, len(task_ids), state, ids=exact.dumps([*task_ids]).decode())

    def _run(self, query: str, before: _Key, limit: int, state: State | None, **more: str) -> list[Any]:
        keys = {**self._keys, "before": before[0], "before_id": before[1], "limit": limit, "state": state, **more}
        return self._db.run(query, keys).fetchall()
