"""A database, as the event loop uses it. No statement runs on the loop.

One thread reads and one writes. Whatever is submitted while it commits goes into its next transaction, so commits
are grouped under load and immediate when idle.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

from anya2a._model.errors import Error, StorageError, UsageError
from anya2a._store.drivers.connector import Connector, Location, ReadOnly, Stalled, T, Work
from anya2a._store.drivers.sqlite import Sqlite

logger = logging.getLogger("anya2a")

_Batch = list[tuple[Work[Any], asyncio.Future[Any]]]
#: Seconds before a fault that goes on is reported again. Every paused turn meets it twice a second.
_BETWEEN_REPORTS = 30


def connect(location: Location, *, create: bool = True, flush: bool = True) -> Connector:
    """With `flush`, a commit is on the disk before it counts. On PostgreSQL it always is."""
    if isinstance(location, Path):
        return Sqlite(location, create=create, flush=flush)
    try:
        from anya2a._store.drivers.postgres import Postgres
    except ImportError as error:
        raise UsageError("PostgreSQL needs its driver: pip install 'anya2a[postgres]'") from error
    return Postgres(location, create=create)


class Database:
    def __init__(self, writer: Connector, reader: Connector) -> None:
        self._writer = writer
        self._reader = reader
        self._loop = asyncio.get_running_loop()
        self._reads = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]()
        self._batches: SimpleQueue[_Batch | tuple[Work[Any], Future[Any]] | None] = SimpleQueue()
        self._waiting: _Batch = []
        self._busy = False
        self._closed = False
        self._version = 0
        self._reported: dict[type[Error], float] = {}
        self._thread = threading.Thread(target=self._write_batches, name="anya2a-log-writer", daemon=True)
        self._thread.start()
        # Not an executor's thread, which Python would stop before a connection that is left open has closed.
        threading.Thread(target=self._read_each, name="anya2a-log-reader", daemon=True).start()

    @classmethod
    async def open(cls, location: Location, *, flush: bool) -> Self:
        writer = await asyncio.to_thread(connect, location, flush=flush)
        try:
            return cls(writer, await asyncio.to_thread(connect, location))
        except BaseException:
            writer.close()
            raise

    def stop_waiting(self) -> None:
        """From now on, what cannot be done at once fails."""
        self._writer.closing = self._reader.closing = True

    async def close(self) -> None:
        self.stop_waiting()
        flushed = self.write(lambda _: None)
        self._closed = True
        await asyncio.wait([flushed])
        flushed.exception()
        self._batches.put(None)
        disconnecting = self._loop.create_future()
        self._reads.put((self._disconnect, disconnecting))
        self._reads.put(None)
        await asyncio.shield(disconnecting)

    def _disconnect(self) -> None:
        self._thread.join()
        self._reader.close()
        self._writer.close()

    @property
    def location(self) -> Location:
        return self._writer.location

    @property
    def skew(self) -> int:
        return self._writer.skew

    async def read(self, work: Work[T]) -> T:
        if self._closed:
            raise self._reader.failure("it is closed")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._reads.put((partial(self._reader.read, work), future))
        return await future

    def write(self, work: Work[T]) -> asyncio.Future[T]:
        """Run `work` atomically, after all that was submitted before. Cancelling the future does not undo it."""
        future: asyncio.Future[T] = self._loop.create_future()
        if self._closed:
            future.set_exception(self._writer.failure("it is closed"))
        elif self._writer.stuck and not self._writer.closing:
            future.set_exception(self._writer.failure("it does not answer", Stalled))
        else:
            self._waiting.append((work, future))
            if not self._busy:
                self._busy = True
                self._loop.call_soon(self._dispatch)
        return future

    def write_from_thread(self, work: Work[T]) -> Future[T]:
        """Like `write`, and it needs no turn of the event loop. It must not be called once `close` has been."""
        future: Future[T] = Future()
        self._batches.put((work, future))
        return future

    def change(self, query: str, lock: str | None = None, /, **keys: Any) -> asyncio.Future[bool]:
        """Run a named query, and say whether it changed any row. Those with the same `lock` take turns."""

        def work(db: Connector) -> bool:
            if lock is not None:
                db.run("lock_name", {"name": lock})
            return db.run(query, {**keys, "now": db.now()}).rowcount > 0

        return self.write(work)

    async def rows(self, query: str, **keys: Any) -> list[Any]:
        return await self.read(lambda db: db.run(query, {**keys, "now": db.now()}).fetchall())

    async def changed_elsewhere(self) -> bool:
        """Whether another process may have committed since this was last asked. Only SQLite can rule it out."""
        if not isinstance(self._writer, Sqlite):
            return True
        before = self._version
        self._version = await self.write(_data_version)
        return self._version != before

    def _dispatch(self) -> None:
        self._busy = bool(self._waiting)
        if self._waiting:
            self._batches.put(self._waiting[: self._writer.most_works])
            del self._waiting[: self._writer.most_works]

    def _read_each(self) -> None:
        while job := self._reads.get():
            work, future = job
            if not future.cancelled():
                try:
                    result = work()
                except Exception as error:
                    result = self._reader.failure(error) if isinstance(error, self._reader.errors) else error
                with suppress(RuntimeError):  # Its loop has closed, so no one waits.
                    future.get_loop().call_soon_threadsafe(_settle, future, result)
                del result
            del job, work, future  # Or an idle thread would keep the last reply in memory.

    def _write_batches(self) -> None:
        while batch := self._batches.get():
            if isinstance(batch, tuple):
                _settle(batch[1], *self._commit([batch[0]]))
                continue
            results = self._commit([work for work, _ in batch])
            self._loop.call_soon_threadsafe(self._resolve, batch, results)
            del batch, results  # Or an idle thread would keep the last reply in memory.

    def _commit(self, works: list[Work[Any]]) -> list[Any]:
        try:
            if works == [_data_version]:
                return [_data_version(self._writer)]  # Looking takes no write lock.
            return self._writer.commit(works)
        except Exception as cause:
            error = cause if isinstance(cause, StorageError) else self._writer.failure(cause)
        if len(works) > 1 and not isinstance(error, Stalled | ReadOnly):
            # One write must not fail the others, as when it is too large for the disk or needs a lock that is taken.
            half = len(works) // 2
            return self._commit(works[:half]) + self._commit(works[half:])
        if time.monotonic() >= self._reported.get(type(error), 0):
            self._reported[type(error)] = time.monotonic() + _BETWEEN_REPORTS
            logger.error("%s", error.message)
        return [type(error)(error.message) for _ in works]

    def _resolve(self, batch: _Batch, results: list[Any]) -> None:
        for (_, future), result in zip(batch, results, strict=True):
            _settle(future, result)
        # After the callbacks of these futures, so that what they submit joins the next batch.
        self._loop.call_soon(self._dispatch)


def _settle(future: asyncio.Future[Any] | Future[Any], result: Any) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)


def _data_version(db: Connector) -> int:
    return int(db.run("data_version", ()).fetchone()[0])
