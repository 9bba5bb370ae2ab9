"""The SQLite connector.

No checkpoint runs unless every writer is locked out. Before SQLite 3.51.3, a checkpoint that overlaps another
connection's commit can mark pages as copied that never were (sqlite.org/wal.html, "The WAL-Reset Bug"). So automatic
checkpoints, which take no write lock, are off. The one on close is safe: it runs only with the whole file locked.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from anya2a._model.errors import StorageError, UsageError
from anya2a._model.limits import MIB
from anya2a._store.drivers.connector import PATIENCE, Connector, Deleted, DiskFull, Keys, ReadOnly, Rows, Stalled, Work
from anya2a._store.scripts import migrations, named_queries

_QUERIES = named_queries("sqlite")
_APPLICATION_ID = int.from_bytes(b"aa2a")
#: Bytes, about the 1,000 pages at which SQLite would checkpoint. It cuts the file to this size when it starts over.
_WAL_LIMIT = 4 * 1024 * 1024
_KINDS = {
    sqlite3.SQLITE_BUSY: Stalled,
    sqlite3.SQLITE_FULL: DiskFull,
    sqlite3.SQLITE_IOERR: DiskFull,  # As when a quota or a limit on a file's size is reached.
    sqlite3.SQLITE_READONLY: ReadOnly,
}


class Sqlite(Connector):
    errors = sqlite3.Error

    def __init__(self, path: Path, *, create: bool, flush: bool) -> None:
        """In WAL mode no commit is lost when a process dies. With `flush`, none is lost in a power cut."""
        super().__init__(path)
        self._writes = False
        try:
            # SQLite gives its -wal and -shm files this file's mode. An existing file is left unopened,
            # since closing any descriptor of it would drop the locks of this process's other connections.
            if not path.exists():
                if not create:
                    raise UsageError(f"There is no database {path}.")
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._file, self._flush = path.resolve(), flush
            self._db = self._connect()
            try:
                self._migrate()
                #: SQLite writes on to files that have lost their names, where nothing would outlive this process.
                self._inodes = {name: os.stat(name).st_ino for name in (f"{self._file}", f"{self._file}-wal")}
            except BaseException:
                self._db.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot open the database {path}: {error}. Name another file.") from error

    def run(self, query: str, keys: Keys) -> Rows:
        return self._db.execute(_QUERIES[query], keys)

    def insert_events(self, keys: Sequence[Any], bodies: list[bytes]) -> bool:
        """A large row is filled in place. As a parameter, it would be in memory three more times."""
        if (size := sum(map(len, bodies))) < MIB:
            return super().insert_events(keys, bodies)
        if not self.run("has_epoch", keys[-2:]).fetchall():
            return False
        blank = self._db.execute(_QUERIES["insert_blank_events"], (size + len(bodies) + 1, *keys[:-1]))
        with self._db.blobopen("events", "body", blank.lastrowid or 0) as row:
            for index, body in enumerate(bodies):
                row.write(b"," if index else b"[")
                row.write(body)
            row.write(b"]")
        return True

    def commit(self, works: Sequence[Work[Any]]) -> list[Any]:
        if not self._writes:
            self._writes = True
            self._db.execute("PRAGMA busy_timeout = 100")  # SQLite's own wait for a lock cannot be cut short.
        self._when_unlocked("BEGIN IMMEDIATE")
        with self._db:
            results = [work(self) for work in works]
            self._check_files()
        with suppress(OSError, sqlite3.Error):  # The commit stands, and the next one tries again.
            if os.stat(f"{self._file}-wal").st_size > _WAL_LIMIT:
                self._checkpoint()
        return results

    def kind_of(self, cause: object) -> type[StorageError]:
        return _KINDS.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, StorageError)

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

    def purge(self) -> None:
        """The file is written anew and its -wal file emptied. The checkpoint under the lock leaves the last no work."""
        self._when_unlocked("VACUUM")
        self._checkpoint()
        [(busy, _, _)] = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise self.failure("another program keeps it in use, so its -wal file was not emptied. Try again.", Stalled)

    def close(self) -> None:
        self._db.close()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._file, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        try:
            db.execute(f"PRAGMA synchronous = {'FULL' if self._flush else 'NORMAL'}")
            db.execute(f"PRAGMA fullfsync = {self._flush}")  # On macOS, fsync stops at the drive's cache.
            db.execute(f"PRAGMA journal_size_limit = {_WAL_LIMIT}")
            db.execute("PRAGMA wal_autocheckpoint = 0")
        except BaseException:
            db.close()
            raise
        return db

    def _checkpoint(self) -> None:
        """It takes two connections. The FULL mode asks for the lock too, but goes on without it if it is busy."""
        with self.whole(writing=True), closing(self._connect()) as other:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _migrate(self) -> None:
        scripts = migrations(_QUERIES)
        if (version := self._version(len(scripts))) < len(scripts):
            if version:
                self.check_unused()
            with self.whole(writing=True):
                # Asked again under the lock, because another process may have just done this.
                for script in scripts[self._version(len(scripts)) :]:
                    for statement in _statements(script):
                        self._db.execute(statement)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {len(scripts)}")
        self._when_unlocked("PRAGMA journal_mode = WAL")
        self._version(len(scripts))  # The first read makes the -wal file.

    def _when_unlocked(self, statement: str) -> None:
        give_up = time.monotonic() + PATIENCE
        while True:
            try:
                self._db.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if self.kind_of(error) is not Stalled or self.closing or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def _check_files(self) -> None:
        with suppress(FileNotFoundError):
            if all(os.stat(name).st_ino == inode for name, inode in self._inodes.items()):
                return
        raise self.failure("it was deleted or replaced while it was open. Restart anya2a.", Deleted)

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
