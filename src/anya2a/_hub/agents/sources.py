"""Where a provider's agents come from: its config, or a listing that it is asked for."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.access import Access, Principal
from anya2a._model.errors import Error

logger = logging.getLogger("anya2a.cards")

#: Seconds before a provider is asked again, so that callers of unknown ids cannot flood it.
_BETWEEN_LISTINGS = 1.0
#: Agents that are taken on trust while their provider cannot list them. Callers choose the ids, so it needs a bound.
_MAX_UNLISTED = 256


class Source:
    """One provider's agents. As it stands it has those that it is given, and a subclass finds its own."""

    #: Why its last listing failed.
    error: Error | None = None

    def __init__(self, provider: str, access: Access, *agents: Hosted) -> None:
        self.provider = provider
        self.access = access
        self.agents = {each.id: each for each in agents}
        #: The ids that are known so far, of those that every account with access may use.
        self.listed = list(self.agents)

    def get(self, agent_id: str) -> Hosted | None:
        return self.agents.get(agent_id)

    async def find(self, own_id: str, principal: Principal) -> str | None:
        """The whole id. With no `own_id`, that of the provider's only agent."""
        if not own_id and len(self.listed) == 1:
            return self.listed[0]
        return whole if (whole := f"{self.provider}/{own_id}") in self.listed else None

    async def ids_of(self, principal: Principal) -> list[str]:
        return self.listed

    async def refresh(self, *, patient: bool) -> None:
        """Ask the provider for its agents. Unless `patient`, wait only if it has never answered."""

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self.agents.values()))


class Catalog(Source):
    """A provider that lists its agents."""

    def __init__(
        self, provider: str, access: Access, listing: Callable[[], Awaitable[list[str]]], host: Callable[[str], Hosted]
    ) -> None:
        """Both callables deal in the agents' own ids."""
        super().__init__(provider, access)
        self._listing, self._host = listing, host
        self._asking: asyncio.Task[None] | None = None
        self._not_before = 0.0
        self._has_answered = False

    def get(self, agent_id: str) -> Hosted | None:
        if agent_id not in self.agents and ids.is_id_part(own_id := agent_id.partition("/")[2]):
            self.agents[agent_id] = self._host(own_id)
        return self.agents.get(agent_id)

    async def find(self, own_id: str, principal: Principal) -> str | None:
        if own_id and (whole := f"{self.provider}/{own_id}") not in self.listed:
            await self.refresh(patient=True)
            # While the provider is down, its agents' stored tasks must stay within reach.
            if self.error and (whole in self.agents or len(self.agents) < _MAX_UNLISTED) and self.get(whole):
                return whole
        return await super().find(own_id, principal)

    async def refresh(self, *, patient: bool) -> None:
        if self._asking is None or (self._asking.done() and time.monotonic() > self._not_before):
            self._asking = asyncio.create_task(self._list(), name="anya2a-listing")
            self._not_before = time.monotonic() + _BETWEEN_LISTINGS
        if patient or not self._has_answered:
            await asyncio.wait([self._asking])

    async def close(self) -> None:
        if self._asking and self._asking.cancel():
            await asyncio.wait([self._asking])
        await super().close()

    async def _list(self) -> None:
        try:
            self.listed = [f"{self.provider}/{each}" for each in await self._listing() if ids.is_id_part(each)]
            self.error, self._has_answered = None, True
        except Error as error:
            if str(self.error) != str(error):
                logger.warning("Cannot list the agents of %s: %s", self.provider, error)
            self.error = error
