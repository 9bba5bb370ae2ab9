"""This process's lease, which covers every turn that it runs.

A thread renews it, so that code which blocks the event loop cannot make a living process look dead.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from anya2a._hub.events.stamps import new_id
from anya2a._store.log import Log
from anya2a._store.records import now_ms

#: Milliseconds for which a write that reached the disk shows that there is room on it.
_PROOF = 1000


class Lease:
    def __init__(self, log: Log, seconds: float, needed: Callable[[], bool]) -> None:
        self._log = log
        self._needed = needed
        self._length = round(seconds * 1000)
        self._asked = 0  # When a renewal was last submitted.
        self._expires = 0
        self._doubted_until = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_while_needed, name="anya2a-lease", daemon=True)
        self.holder = new_id()
        self.seconds = seconds
        self._thread.start()

    @property
    def was_late(self) -> bool:
        """It ran out lately, so another process may have taken turns over, or be committing that now."""
        return now_ms() < self._doubted_until

    def keep(self) -> None:
        """Renew, if a third of the lease has gone. Writes submitted after this are committed after it."""
        if self._is_due():
            self._note(self._log.renew_lease(self.holder, self._length))

    async def prove_writable(self) -> None:
        """Raises StorageError if the log cannot be written. However often it is asked, it seldom waits for the disk."""
        if now_ms() < self._expires - self._length + _PROOF:
            await self._log.database.write(lambda _: None)  # It fails as any write would, unless for want of room.
        else:
            self._note(renewal := self._log.renew_lease(self.holder, self._length))
            await asyncio.shield(renewal)

    async def end(self) -> None:
        self._ended.set()
        self._thread.join()
        if self._asked or self._expires:
            await self._log.end_lease(self.holder)

    def _is_due(self) -> bool:
        return not 0 <= now_ms() - self._asked < self._length // 3

    def _keep_while_needed(self) -> None:
        while not self._ended.wait(self.seconds / 10):
            if self._needed() and self._is_due():
                self._note(self._log.renew_lease_from_thread(self.holder, self._length))

    def _note(self, renewal: asyncio.Future[None] | Future[None]) -> None:
        self._asked = now_ms()
        renewal.add_done_callback(partial(self._renewed, self._asked + self._length))

    def _renewed(self, expires: int, done: asyncio.Future[None] | Future[None]) -> None:
        if done.exception():
            self._asked = 0
            return
        if 0 < self._expires < now_ms():
            self._doubted_until = now_ms() + self._length
        self._expires = max(self._expires, expires)
