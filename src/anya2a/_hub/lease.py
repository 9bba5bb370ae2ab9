"""This process's lease, which covers every turn that it runs."""

import asyncio
import logging

from anya2a._hub.stamps import new_id
from anya2a._store.log import Log
from anya2a._store.records import now_ms

logger = logging.getLogger("anya2a")

LEASE_SECONDS = 10.0


class Lease:
    def __init__(self, log: Log, seconds: float) -> None:
        self._log = log
        self._length = round(seconds * 1000)
        self._asked = 0  # When a renewal was last submitted.
        self._expires = 0
        self.holder = new_id()
        self.seconds = seconds
        #: It ran out before it was renewed, so another process may have taken turns over.
        self.was_late = False

    def keep(self) -> None:
        """Renew, if a third of the lease has gone. Writes submitted after this are committed after it."""
        now = now_ms()
        if not 0 <= now - self._asked < self._length // 3:
            self._asked = now
            expires = now + self._length
            self._log.renew_lease(self.holder, expires).add_done_callback(lambda done: self._renewed(done, expires))

    def _renewed(self, done: asyncio.Future[bool], expires: int) -> None:
        if error := done.exception():
            logger.error("Could not renew the lease: %s", error)
            self._asked = 0
            return
        self.was_late |= 0 < self._expires < now_ms()
        self._expires = expires

    async def end(self) -> None:
        if self._asked:
            await self._log.end_lease(self.holder)
