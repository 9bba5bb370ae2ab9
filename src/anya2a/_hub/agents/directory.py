"""The agents that a hub runs, by provider.

To a caller, an agent that it may not use looks exactly like one that does not exist.
"""

import asyncio
from collections.abc import Iterable

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.sources import Source
from anya2a._model import ids, persona
from anya2a._model.access import MACHINE_USER, Principal, allows
from anya2a._model.errors import Error


class Directory:
    def __init__(self, sources: Iterable[Source]) -> None:
        self.sources = {source.provider: source for source in sources}

    def ids(self, principal: Principal = MACHINE_USER) -> list[str]:
        """The configured agents that are known so far."""
        return [each for source in self._open_to(principal) for each in source.listed]

    async def ids_of(self, principal: Principal) -> list[str]:
        return [each for source in self._open_to(principal) for each in await source.ids_of(principal)]

    def errors(self, principal: Principal = MACHINE_USER) -> dict[str, Error]:
        """Why each provider that could not list its agents failed."""
        return {source.provider: source.error for source in self._open_to(principal) if source.error}

    def get(self, agent_id: str) -> Hosted | None:
        """The agent for an id that `find` gave, or that the log holds."""
        source = self.sources.get(agent_id.partition("/")[0])
        return source.get(agent_id) if source else None

    async def find(self, name: str, principal: Principal) -> list[str]:
        """The ids that a caller's name for an agent could mean."""
        provider, own_id = self._split(name)
        source = self.sources.get(provider)
        if source and allows(principal, source.access) and (found := await source.find(own_id, principal)):
            return [found]
        if name and "/" not in name and "~" not in name:
            await asyncio.gather(*(source.refresh(patient=False) for source in self._open_to(principal)))
        return ids.matches(name, self.ids(principal))

    async def closed_to(self, name: str, principal: Principal) -> str | None:
        """For a name that `find` gave nothing for: the agent that it would mean to another. No provider is asked."""
        provider, own_id = self._split(name)
        if provider == persona.PROVIDER and provider in self.sources:
            return await self.sources[provider].find(own_id, MACHINE_USER)
        closed = [
            each for source in self.sources.values() if not allows(principal, source.access) for each in source.listed
        ]
        return next(iter(ids.matches(name, closed)), None)

    def find_public(self, name: str) -> list[str]:
        """The ids that a name could mean, among the agents whose cards anyone may read."""
        public = [source for source in self.sources.values() if source.access.public]
        return ids.matches(name, [each for source in public for each in source.listed])

    async def refresh(self, *, patient: bool = True) -> None:
        await asyncio.gather(*(source.refresh(patient=patient) for source in self.sources.values()))

    async def aclose(self) -> None:
        await asyncio.gather(*(source.close() for source in self.sources.values()), return_exceptions=True)

    def _split(self, name: str) -> tuple[str, str]:
        """The provider that a name begins with, and the rest. A persona's id needs no provider."""
        provider, _, own_id = name.replace("~", "/").partition("/")
        if provider not in self.sources and persona.ID.fullmatch(name):
            return persona.PROVIDER, provider
        return provider, own_id

    def _open_to(self, principal: Principal) -> list[Source]:
        return [source for source in self.sources.values() if allows(principal, source.access)]
