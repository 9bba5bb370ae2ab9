"""The PostgreSQL connector. It reconnects by itself, and each transaction takes effect at most once.

A transaction begins by storing its number. One that lost its connection while committing is begun again, and
finds from that number whether the first attempt went through.

A transaction holds the writes of many tasks, in the order that they came, so two replicas can each hold a lock that
the other needs. So one with several writes soon fails if it has to wait, and `Database` commits them in smaller parts.
"""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DeadlockDetected, InsufficientPrivilege, LockNotAvailable, ReadOnlySqlTransaction
from psycopg.types.numeric import Int8BinaryDumper

from anya2a._model.errors import StorageError, UsageError
from anya2a._store.drivers.connector import (
    PATIENCE,
    Connector,
    DiskFull,
    Keys,
    Locking,
    PostgresUrl,
    ReadOnly,
    Rows,
    ServerAway,
    Stalled,
    T,
    Work,
)
from anya2a._store.drivers.postgres_queries import SQL, PreparedQueries, escaped, unescaped
from anya2a._store.records import now_ms
from anya2a._store.scripts import migrations, tables

logger = logging.getLogger("anya2a")

#: The migrations are in SQLite's words. Text sorts by its bytes, as it does there.
_TYPES = {" INTEGER": " BIGINT", " BLOB": " BYTEA", " TEXT": ' TEXT COLLATE "C"', " WITHOUT ROWID": ""}
#: Unless the URL says otherwise, a server that has vanished is noticed in about a lease.
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 10_000}
#: Between attempts to reconnect. After a restart, leases get only 3 seconds to be renewed.
_RETRY_SECONDS = 0.1
#: A failure to connect has no SQLSTATE, only words. A container's name does not resolve while it is down.
_AWAY = re.compile(
    "connection refused|timed out|timeout expired|resolve host|translate host|no route to host|is unreachable"
    "|on socket .* no such file|closed the connection|reset by peer|eof detected|terminating connection"
    "|the database system is|too many clients|connection slots",
    re.IGNORECASE,
)
#: One of several hosts may say this while another is away.
_REFUSED = re.compile("authentication failed|no password supplied|does not exist")


class Postgres(Connector):
    errors = psycopg.Error
    #: A backlog in one transaction would keep its locks for seconds, and hold up the renewal of the lease.
    most_works = 32

    def __init__(self, location: PostgresUrl, *, create: bool) -> None:
        super().__init__(location)
        try:
            stated = conninfo_to_dict(location.url)
        except (psycopg.Error, ValueError):  # Its message would quote the URL.
            raise UsageError(f"The URL of {location} has an unknown parameter, or a % that should be %25.") from None
        self._settings: dict[str, Any] = {
            "application_name": "anya2a",
            **_DEFAULTS,
            **stated,
            "client_encoding": "UTF8",
        }
        self._writer = secrets.token_hex(16)
        self._number = 0
        #: What a transaction returned, while it is unknown whether it was committed.
        self._in_doubt: list[Any] | None = None
        self._failing_since: float | None = None
        try:
            self._connect()
            try:
                self._migrate(create)
                self._timed("clock", {})
            except BaseException:
                self._db.close()
                raise
        except (psycopg.Error, UnicodeError) as error:
            away = _AWAY.search(str(error)) and not _REFUSED.search(str(error))
            raise (ServerAway if away else UsageError)(self.failure(error).message) from None

    def run(self, query: str, keys: Keys) -> Rows:
        return self._queries.run(query, keys)

    def read(self, work: Work[T]) -> T:
        return self._persist(lambda: work(self))

    def commit(self, works: Sequence[Work[Any]]) -> list[Any]:
        self._number += 1
        self._in_doubt = None
        return self._persist(lambda: self._attempt(works))

    @contextmanager
    def whole(self, *, writing: bool) -> Iterator[None]:
        with self._db.transaction():
            self._db.execute(SQL["unhurried"])
            if writing:
                self._db.execute(f"LOCK TABLE {', '.join(tables())} IN EXCLUSIVE MODE")
            yield

    def scan(self, table: str) -> Iterator[Sequence[Any]]:
        return self._db.cursor().stream(f"SELECT * FROM {table}", binary=True)  # noqa: S608

    def fill(self, table: str, rows: Iterable[Sequence[Any]]) -> int:
        cursor = self._db.cursor()
        with cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(escaped(row))
                while self._db.pgconn.flush():  # Or libpq would buffer all that the server has yet to take.
                    time.sleep(0.001)
        return cursor.rowcount

    def kind_of(self, cause: object) -> type[StorageError]:
        if isinstance(cause, ReadOnlySqlTransaction | InsufficientPrivilege):
            return ReadOnly
        return DiskFull if isinstance(cause, psycopg.errors.DiskFull) else StorageError

    def purge(self) -> None:
        self._db.execute(f"VACUUM {', '.join(tables())}")

    def close(self) -> None:
        if self._number:
            with suppress(psycopg.Error):
                self.run("forget_commits", {"writer": self._writer})
        self._db.close()

    def _connect(self) -> None:
        db = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, row_factory=lambda _: unescaped, **self._settings
        )
        db.adapters.register_dumper(int, Int8BinaryDumper)  # One prepared statement then serves every size.
        try:
            db.execute(SQL["session"])
        except BaseException:
            db.close()
            raise
        self._db, self._queries, self.slot = db, PreparedQueries(db), -1

    def _attempt(self, works: Sequence[Work[Any]]) -> list[Any]:
        if self.slot < 0:
            [(self.slot,)] = self.run("take_slot", {})
        self._queries.command(b"BEGIN")
        try:
            # This waits for an earlier attempt that the server is still working on.
            if self._timed("number_commit", {"writer": self._writer, "number": self._number}) or not self._in_doubt:
                self._in_doubt = None
                for name in sorted({name for work in works if isinstance(work, Locking) for name in work.names}):
                    self.run("lock_name", {"name": name})
                self._in_doubt = [works[0](self)] if len(works) == 1 else self._giving_way(works)
        except BaseException:
            with suppress(psycopg.Error):  # The connection is lost, and its transaction with it.
                self._queries.command(b"ROLLBACK")
            raise
        self._queries.command(b"COMMIT")
        return self._in_doubt

    def _giving_way(self, works: Sequence[Work[Any]]) -> list[Any]:
        self.run("short_waits", {})
        try:
            return [work(self) for work in works]
        except (LockNotAvailable, DeadlockDetected) as error:
            raise self.failure(error) from error

    def _persist(self, attempt: Callable[[], T]) -> T:
        """Try until the server answers. Only a commit in doubt waits past our patience."""
        while True:
            try:
                if self._db.closed:
                    self._connect()
                result = attempt()
            except psycopg.Error as error:
                if isinstance(error, ReadOnlySqlTransaction):
                    self._db.close()  # The server has become a standby.
                if not (self._db.closed or self._in_doubt or isinstance(error, DeadlockDetected | LockNotAvailable)):
                    self._failing_since = None
                    raise
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                    logger.warning("%s. Trying again.", self.failure(error).message.rstrip("."))
                late = time.monotonic() > self._failing_since + PATIENCE
                self.stuck = late and bool(self._in_doubt)
                if self.closing or (late and not self.stuck):
                    raise self.failure(error, ReadOnly if self.kind_of(error) is ReadOnly else Stalled) from error
                time.sleep(_RETRY_SECONDS)
            else:
                self._failing_since, self.stuck = None, False
                return result

    def _timed(self, query: str, keys: Keys) -> bool:
        """Run a query whose row is the server's time, and say whether it had one."""
        asked = now_ms()
        row = self.run(query, keys).fetchone()
        if row:  # It was read between our two readings. The skew moves no further than that proves it must.
            self.skew = min(max(self.skew, row[0] - now_ms()), row[0] - asked)
        return row is not None

    def _migrate(self, create: bool) -> None:
        scripts = migrations(SQL)
        if (encoding := self._db.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise UsageError(f"{self.location} has the encoding {encoding}. Create it with ENCODING 'UTF8'.")
        with self._db.transaction():
            self._db.execute(SQL["migrating"])
            self.run("lock_name", {"name": "schema"})
            [(has_schema, has_tables, ours)] = self.run("schema", {})
            version = self.run("version", {}).fetchone()[0] if ours else 0
            self.check_version(version, len(scripts), foreign=has_tables and not ours)
            if not (version or create):
                raise UsageError(f"{self.location} holds no log.")
            if 0 < version < len(scripts):
                self.check_unused()
            if not has_schema:
                self._db.execute("CREATE SCHEMA anya2a")
            for script in scripts[version:]:
                self._db.execute(re.sub("|".join(_TYPES), lambda word: _TYPES[word[0]], script))
            if not version:
                self._db.execute(SQL["own_tables"])
            if version < len(scripts):
                self.run("set_version", {"version": len(scripts)})
