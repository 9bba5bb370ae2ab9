"""The SQLite connector."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anya2a._model.errors import UsageError
from anya2a._store.connector import PATIENCE, Connector, Keys, Rows, Stalled, Work
from anya2a._store.scripts import migrations, named_queries

_QUERIES = named_queries("sqlite")
_APPLICATION_ID = int.from_bytes(b"aa2a")


class Sqlite(Connector):
    errors = sqlite3.Error

    def __init__(self, path: Path, *, create: bool, flush: bool) -> None:
        """In WAL mode no commit is lost when a process dies. With `flush`, none is lost in a power cut."""
        super().__init__(path)
        try:
            # SQLite gives its -wal and -shm files this file's mode. An existing file is left unopened,
            # since closing any descriptor of it would drop the locks of this process's other connections.
            if not path.exists():
                if not create:
                    raise UsageError(f"There is no database {path}.")
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
            try:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                self._db.execute(f"PRAGMA fullfsync = {flush}")  # On macOS, fsync stops at the drive's cache.
                self._db.execute("PRAGMA journal_size_limit = 67108864")
                self._migrate()
            except BaseException:
                self._db.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot open the database {path}: {error}. Name another file.") from error

    def run(self, query: str, keys: Keys) -> Rows:
        return self._db.execute(_QUERIES[query], keys)

    def commit(self, works: Sequence[Work[Any]]) -> list[Any]:
        try:
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                return [work(self) for work in works]
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise self.failure(error, Stalled) from error
            raise

    @contextmanager
    def whole(self, *, writing: bool) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        with self._db:
            yield

    def scan(self, table: str) -> Iterator[Sequence[Any]]:
        return self._db.execute(f"SELECT * FROM {table}")  # noqa: S608

    def fill(self, table: str, rows: Iterable[Sequence[Any]]) -> int:
        marks = ", ".join("?" for _ in self._db.execute(f"PRAGMA table_info({table})"))
        return self._db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows).rowcount  # noqa: S608

    def close(self) -> None:
        self._db.close()

    def _migrate(self) -> None:
        scripts = migrations()
        if self._version(len(scripts)) < len(scripts):
            with self.whole(writing=True):
                # Asked again under the lock, because another process may have just done this.
                for script in scripts[self._version(len(scripts)) :]:
                    for statement in _statements(script):
                        self._db.execute(statement)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {len(scripts)}")
        give_up = time.monotonic() + PATIENCE
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                # This pragma does not wait for a lock as other statements do.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def _version(self, newest: int) -> int:
        [(version, application, tables)] = self.run("schema", ())
        self.check_version(version, newest, foreign=application != _APPLICATION_ID and (tables or version))
        return int(version)


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and a migration must be all or nothing."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
