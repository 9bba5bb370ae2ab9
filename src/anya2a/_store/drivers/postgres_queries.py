"""The named queries on one PostgreSQL connection, each prepared when it is first run.

They go through psycopg's layer over libpq, with its adapters. A cursor would cost several times the CPU of the rest of
a query, since it waits for the server in Python.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq.abc import PGresult

from anya2a._store.drivers.connector import Keys
from anya2a._store.scripts import named_queries

SQL = named_queries("postgres")
_SUCCESS = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)


class Fetched:
    """All of a query's rows."""

    __slots__ = ("_result", "_rows", "rowcount")

    def __init__(self, result: PGresult, rows: list[Any]) -> None:
        self._result, self._rows = result, iter(rows)
        self.rowcount = result.command_tuples or 0

    @property
    def description(self) -> list[tuple[str]]:
        return [((self._result.fname(column) or b"").decode(),) for column in range(self._result.nfields)]

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        pass


class PreparedQueries:
    def __init__(self, db: psycopg.Connection[Any]) -> None:
        db.prepare_threshold = None  # Or psycopg would drop every prepared statement after a rollback, ours too.
        self._libpq = db.pgconn
        self._adapter = Transformer(db)
        #: By query, and by the types of its values.
        self._names: dict[tuple[str, object], bytes] = {}

    def run(self, query: str, keys: Keys) -> Fetched:
        (text, wanted), adapter = _NUMBERED[query], self._adapter
        values = escaped(map(keys.__getitem__, wanted) if isinstance(keys, Mapping) else keys)
        dumped: Sequence[Any] = adapter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        if (name := self._names.get((query, adapter.types))) is None:
            name = b"anya2a_%d" % len(self._names)
            _checked(self._libpq.prepare(name, text.encode(), adapter.types))
            self._names[query, adapter.types] = name
        result = _checked(self._libpq.exec_prepared(name, dumped, adapter.formats, pq.Format.BINARY))
        if not result.ntuples:
            return Fetched(result, [])
        adapter.set_pgresult(result)
        rows = adapter.load_rows(0, result.ntuples, unescaped)
        adapter.set_pgresult(None)  # Or an idle connection would keep its last reply in memory.
        return Fetched(result, rows)

    def command(self, text: bytes) -> None:
        _checked(self._libpq.exec_(text))


def _checked(result: PGresult) -> PGresult:
    if result.status not in _SUCCESS:
        raise error_from_result(result)
    return result


def _numbered(query: str) -> tuple[str, list[str]]:
    """The query with $1, $2 … for its parameters, and their names. `:now` is read from the server's clock."""
    names: list[str] = []

    def number(mark: re.Match[str]) -> str:
        name = mark[1] or str(len(names))
        if name not in names:
            names.append(name)
        return f"${names.index(name) + 1}"

    return re.sub(r"\?|:(\w+)", number, query.replace(":now", SQL["now"])), names


def _with_arrays(query: str) -> str:
    """`IN (SELECT …)` as `= ANY (ARRAY(SELECT …))`, which looks each value up in an index.

    As a join, it may be planned to read all of a table that is still small, and the plan is kept as the table grows.
    """
    while found := re.search(r"(?<!NOT )\bIN (?=\((SELECT|WITH) )", query):
        depths = itertools.accumulate((each == "(") - (each == ")") for each in query[found.end() :])
        end = found.end() + list(depths).index(0) + 1
        query = f"{query[: found.start()]}= ANY (ARRAY{query[found.end() : end]}){query[end:]}"
    return query


_NUMBERED = {name: _numbered(_with_arrays(query)) for name, query in SQL.items()}


def escaped(values: Iterable[Any]) -> list[Any]:
    """PostgreSQL's text cannot hold NUL, so that and U+0001 are each stored as U+0001 and a digit."""
    return [
        each.replace("\1", "\x011").replace("\0", "\x010")
        if isinstance(each, str)
        else int(each)
        if type(each) is bool
        else each
        for each in values
    ]


def unescaped(row: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([each.replace("\x010", "\0").replace("\x011", "\1") if type(each) is str else each for each in row])
