"""This process's lease, which covers every turn that it runs."""

import asyncio
import logging

from anya2a._hub.stamps import new_id
from anya2a._store.log import Log
from anya2a._store.records import OFFER, now_ms

logger = logging.getLogger("anya2a")

LEASE_SECONDS = 10.0


class Lease:
    def __init__(self, log: Log, seconds: float) -> None:
        self._log = log
        self._length = round(seconds * 1000)
        self._asked = 0  # When a renewal was last submitted.
        self._expires = 0
        self._doubted_until = 0
        self.holder = new_id()
        self.seconds = seconds

    @property
    def was_late(self) -> bool:
        """It ran out lately, so another process may have taken turns over, or be committing that now."""
        return now_ms() < self._doubted_until

    def keep(self) -> None:
        """Renew, if a third of the lease has gone. Writes submitted after this are committed after it."""
        now = now_ms()
        if not 0 <= now - self._asked < self._length // 3:
            self._asked = now
            expires = now + self._length
            renewal = self._log.renew_lease(self.holder, self._length)
            renewal.add_done_callback(lambda done: self._renewed(done, expires))

    def _renewed(self, done: asyncio.Future[bool], expires: int) -> None:
        if error := done.exception():
            logger.error("Could not renew the lease: %s", error)
            self._asked = 0
            return
        if 0 < self._expires < now_ms():
            self._doubted_until = now_ms() + self._length
        self._expires = expires

    async def offer(self) -> str:
        """A holder for a turn that another process is to take. It lapses after one lease."""
        holder = OFFER + new_id()
        await self._log.renew_lease(holder, self._length)
        return holder

    async def end(self) -> None:
        if self._asked:
            await self._log.end_lease(self.holder)
