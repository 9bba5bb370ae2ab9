"""One replica of a remote agent, and whether it is up.

It counts as up until a call finds it down. From then on it is probed, with calls that have no effect, until it answers.
"""

import asyncio
import logging
import time
import uuid
from contextlib import suppress
from contextvars import Context

from msgspec import Struct

from anya2a._backends.remote import RemoteAgent
from anya2a._client.calls.route import HttpFailure
from anya2a._client.http.addresses import shown
from anya2a._model.errors import AgentError, BadReply, Error, Refused, Timeout, Unreachable

logger = logging.getLogger("anya2a.replicas")

#: Seconds between probes. They double, so that a restart is noticed soon and a long outage costs little.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 5.0


class Health(Struct, frozen=True):
    #: Without its user and its query.
    address: str
    up: bool
    #: When this process found it so, in seconds since 1970.
    since: float
    #: Empty while it is up.
    why: str = ""


def shows_down(error: Error) -> bool:
    """Whether the fault is the replica's, and not that of one message or one caller."""
    if isinstance(error, HttpFailure):
        return error.unsent and error.status == 404  # As from a proxy that has lost its route.
    if isinstance(error, BadReply):
        return error.unsent  # Something else stands in the place of its card.
    return isinstance(error, Unreachable | Timeout) and not isinstance(error, Refused)


class Replica:
    def __init__(self, agent: RemoteAgent) -> None:
        self.agent = agent
        self.health = Health(shown(agent.remote.http.url), True, time.time())
        self._probing: asyncio.Task[None] | None = None

    def note(self, error: Error) -> None:
        """Take in what a call to it raised."""
        if self.health.up and shows_down(error):
            self.health = Health(self.health.address, False, time.time(), error.message)
            logger.warning("The replica at %s is down: %s", self.health.address, error.message)
            self._probing = asyncio.create_task(self._probe_until_up(), name="anya2a-probe", context=Context())
            self.agent.remote.http.tasks.add(self._probing)  # Closing the agent ends it.

    def note_answer(self) -> None:
        if not self.health.up:
            self.health = Health(self.health.address, True, time.time())
            logger.warning("The replica at %s is up again.", self.health.address)
            if self._probing:
                self._probing.cancel()

    async def probe(self) -> None:
        remote = self.agent.remote
        try:
            await remote.found()
            with suppress(AgentError):  # It knows no such task, and has said so.
                await remote.get(str(uuid.uuid4()))
        except Error as error:
            if shows_down(error):
                return self.note(error)
        return self.note_answer()

    async def _probe_until_up(self) -> None:
        pause = _FIRST_PAUSE
        while not self.health.up:
            await asyncio.sleep(pause)
            await self.probe()
            pause = min(pause * 2, _LONGEST_PAUSE)
