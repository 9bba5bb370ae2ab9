"""The SQLite connector. No statement runs on the event loop.

One thread writes. Whatever is submitted while it commits goes into its next transaction, so commits are
grouped under load and immediate when idle.
"""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from anya2a._model.errors import Error, StorageError, UsageError
from anya2a._store.scripts import QUERIES, migrations

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
_Batch = list[tuple[Work[Any], asyncio.Future[Any]]]

_APPLICATION_ID = int.from_bytes(b"aa2a")
# Other processes hold the write lock for milliseconds. Past one lease, waiting helps no one.
_BUSY_SECONDS = 10


class Database:
    def __init__(self, path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self._path = path
        self._writer = writer
        self._reader = reader
        self._loop = asyncio.get_running_loop()
        self._reads = ThreadPoolExecutor(1, "anya2a-log-reader")
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._waiting: _Batch = []
        self._busy = False
        self._closed = False
        self._version = 0
        self._thread = threading.Thread(target=self._write_batches, name="anya2a-log-writer", daemon=True)
        self._thread.start()

    @classmethod
    async def open(cls, path: Path) -> Self:
        return cls(path, *await asyncio.to_thread(_open, path))

    async def close(self) -> None:
        flushed = self.write(lambda _: None)
        self._closed = True
        await asyncio.wait([flushed])
        flushed.exception()
        self._batches.put(None)
        await self._loop.run_in_executor(self._reads, self._disconnect)
        self._reads.shutdown()

    def _disconnect(self) -> None:
        self._thread.join()
        self._reader.close()
        self._writer.close()

    async def read(self, work: Work[T]) -> T:
        if self._closed:
            raise self._failure("it is closed")
        try:
            return await self._loop.run_in_executor(self._reads, work, self._reader)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def write(self, work: Work[T]) -> asyncio.Future[T]:
        """Run `work` atomically, after all that was submitted before. Cancelling the future does not undo it."""
        future: asyncio.Future[T] = self._loop.create_future()
        if self._closed:
            future.set_exception(self._failure("it is closed"))
            return future
        self._waiting.append((work, future))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._dispatch)
        return future

    def change(self, query: str, **keys: Any) -> asyncio.Future[bool]:
        """Run a named query, and say whether it changed any row."""
        return self.write(lambda db: db.execute(QUERIES[query], keys).rowcount > 0)

    async def rows(self, query: str, **keys: Any) -> list[Any]:
        return await self.read(lambda db: db.execute(QUERIES[query], keys).fetchall())

    async def changed_elsewhere(self) -> bool:
        """Whether another process has committed since this was last asked."""
        before = self._version
        self._version = await self.write(_data_version)
        return self._version != before

    def _dispatch(self) -> None:
        self._busy = bool(self._waiting)
        if self._waiting:
            self._batches.put(self._waiting)
            self._waiting = []

    def _write_batches(self) -> None:
        while batch := self._batches.get():
            results = self._commit([work for work, _ in batch])
            self._loop.call_soon_threadsafe(self._resolve, batch, results)
            del batch, results  # Or an idle thread would keep the last reply in memory.

    def _commit(self, works: list[Work[Any]]) -> list[Any]:
        try:
            if works == [_data_version]:
                return [_data_version(self._writer)]  # Looking takes no write lock.
            with _transaction(self._writer):
                return [work(self._writer) for work in works]
        except Exception as error:
            if len(works) > 1 and getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                # One write, such as a large one on a nearly full disk, must not fail the others.
                return [result for work in works for result in self._commit([work])]
            return [self._failure(error) for _ in works]

    def _resolve(self, batch: _Batch, results: list[Any]) -> None:
        for (_, future), result in zip(batch, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Error):
                future.set_exception(result)
            else:
                future.set_result(result)
        # After the callbacks of these futures, so that what they submit joins the next batch.
        self._loop.call_soon(self._dispatch)

    def _failure(self, cause: object) -> StorageError:
        return StorageError(f"Cannot use the database {self._path}: {cause}")


def _data_version(connection: sqlite3.Connection) -> int:
    return _pragma(connection, "data_version")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _open(path: Path) -> tuple[sqlite3.Connection, sqlite3.Connection]:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its -wal and -shm files this file's mode. An existing file is left unopened,
        # since closing any descriptor of it would drop the locks of this process's other connections.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        with closing(_connect(path)) as connection:
            _migrate(connection, path)
        return _connect(path), _connect(path)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"Cannot open the database {path}: {error}. Name another file.") from error


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        # In WAL mode this loses no commit when a process dies. A power cut may lose the last few.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 67108864")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    scripts = migrations()
    if _version(connection, path, len(scripts)) < len(scripts):
        with _transaction(connection):
            # Asked again under the lock, because another process may have just done this.
            for script in scripts[_version(connection, path, len(scripts)) :]:
                for statement in _statements(script):
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(scripts)}")
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # This pragma does not wait for a lock as other statements do.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)


def _version(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    version, application, tables = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != _APPLICATION_ID and (tables or version):
        raise UsageError(f"{path} is another program's database. Name another file with --db.")
    if version > newest:
        raise UsageError(
            f"{path} was written by a newer anya2a: its schema version is {version}, and this release reads"
            f" up to {newest}. Upgrade anya2a, or name another file with --db."
        )
    return int(version)


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and a migration must be all or nothing."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
