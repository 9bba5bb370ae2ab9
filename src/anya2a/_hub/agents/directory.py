"""The agents that a hub runs: those in its config, those that a provider lists, and personas made at run time.

To a caller, an agent that it may not use looks exactly like one that does not exist.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Protocol

from msgspec import Struct

from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids, persona
from anya2a._model.access import Access, Principal, allows
from anya2a._model.errors import Error
from anya2a._model.interfaces import Agent
from anya2a._store.personas import Personas

logger = logging.getLogger("anya2a")

#: Seconds before a provider is asked again, so that callers of unknown ids cannot flood it.
_BETWEEN_LISTINGS = 1.0
#: Agents that are taken on trust while their provider cannot list them.
_MAX_UNLISTED = 256
_EVERY_ACCOUNT = Access()


class Catalog(Struct, frozen=True):
    """A provider with many agents."""

    name: str
    #: Asks the provider for its agents' own ids.
    listing: Callable[[], Awaitable[list[str]]]
    host: Callable[[str], Hosted]


class Stage(Protocol):
    """What plays the personas that are made at run time."""

    def cast(self, load: Callable[[], Awaitable[persona.Persona]]) -> Agent: ...

    async def close(self) -> None: ...


class Directory:
    def __init__(
        self, entries: Iterable[Hosted | Catalog], access: Mapping[str, Access] = {}, stage: Stage | None = None
    ) -> None:
        """`access` is by provider."""
        entries = list(entries)
        self._fixed = {each.id: each for each in entries if isinstance(each, Hosted)}
        self._access = access
        self.stage = stage
        self._made: dict[str, Hosted] = {}
        self._listed: dict[str, list[str]] = {}
        self._asked: dict[str, tuple[float, asyncio.Task[None]]] = {}
        self.catalogs = {each.name: each for each in entries if isinstance(each, Catalog)}
        #: Why a provider's last listing failed.
        self.errors: dict[str, Error] = {}
        #: The ids of the agents that a reload has replaced or removed.
        self.removed: set[str] = set()
        #: Set by the hub, which has the log.
        self.personas: Personas | None = None

    def replace(
        self, entries: Collection[Hosted | Catalog], access: Mapping[str, Access], stage: Stage | None
    ) -> list[tuple[str, Agent | Stage]]:
        """Serve these from now on. Returns what is no longer served, by provider, for the caller to close."""
        new = Directory(entries)
        stale = {name for name, catalog in self.catalogs.items() if new.catalogs.get(name) is not catalog}
        gone = [each for each in self._fixed.values() if new._fixed.get(each.id) is not each]
        gone += [self._made.pop(each) for each in list(self._made) if each.partition("/")[0] in stale]
        for name in stale:
            self._listed.pop(name, None)
            self.errors.pop(name, None)
            if name in self._asked:
                self._asked.pop(name)[1].cancel()
        self.removed.update(each.id for each in gone)
        retired: list[tuple[str, Agent | Stage]] = [(each.id.partition("/")[0], each.agent) for each in gone]
        if self.stage and self.stage is not stage:
            retired.append((persona.PROVIDER, self.stage))
        self._fixed, self.catalogs, self._access, self.stage = new._fixed, new.catalogs, access, stage
        return retired

    def add(self, hosted: Hosted) -> None:
        self._fixed[hosted.id] = hosted

    def ids(self) -> list[str]:
        """The configured agents that are known so far, whoever may use them."""
        return [*self._fixed, *(each for name in self.catalogs for each in self._listed.get(name, ()))]

    async def ids_of(self, principal: Principal) -> list[str]:
        own = await self.personas.ids_of(principal.id) if self.stage and self.personas else []
        configured = [each for each in self.ids() if self._admits(each, principal)]
        return configured + [f"{persona.PROVIDER}/{each}" for each in own]

    def errors_of(self, principal: Principal) -> dict[str, Error]:
        return {name: error for name, error in self.errors.items() if self._admits(name, principal)}

    def get(self, agent_id: str) -> Hosted | None:
        """The agent for an id that `find` gave, or that the log holds."""
        if hosted := self._fixed.get(agent_id) or self._made.get(agent_id):
            return hosted
        provider, _, own_id = agent_id.partition("/")
        if provider == persona.PROVIDER and self.stage:
            agent = self.stage.cast(partial(self._persona, own_id))
            return Hosted(agent_id, agent, persona.PROVIDER, persona.PROVIDER)
        if provider not in self.catalogs or not ids.is_id_part(own_id):
            return None
        return self._made.setdefault(agent_id, self.catalogs[provider].host(own_id))

    async def find(self, name: str, principal: Principal) -> list[str]:
        """The ids that a caller's name for an agent could mean."""
        if self.stage and self.personas and (match := persona.ID.fullmatch(name)):
            stored = await self.personas.get(match[1])
            if stored and allows(principal, Access(stored.owner)):
                return [f"{persona.PROVIDER}/{stored.id}"]
        if (found := self._matches(name, self._fixed, principal)) or not self.catalogs or not name:
            return found
        provider, _, own_id = name.replace("~", "/").partition("/")
        if not own_id or not (found := self._matches(name, self.ids(), principal)):
            asked = [each for each in ([provider] if own_id else self.catalogs) if self._admits(each, principal)]
            await self.refresh(asked, patient=bool(own_id))
            found = self._matches(name, self.ids(), principal)
        whole = f"{provider}/{own_id}"
        # While a provider is down, its agents' stored tasks must stay within reach.
        trusted = provider in self.errors and (whole in self._made or len(self._made) < _MAX_UNLISTED)
        return [whole] if not found and trusted and self._admits(whole, principal) and self.get(whole) else found

    def find_public(self, name: str) -> list[str]:
        """The ids that a name could mean, among the agents whose cards anyone may read."""
        public = {provider for provider, access in self._access.items() if access.public}
        return ids.matches(name, [each for each in self.ids() if each.partition("/")[0] in public])

    async def refresh(self, names: Iterable[str] | None = None, *, patient: bool = True) -> None:
        """Ask providers for their agents. Unless `patient`, only those that have never answered are waited for."""
        waits = []
        for name in self.catalogs if names is None else [name for name in names if name in self.catalogs]:
            if name not in self._asked or (self._asked[name][1].done() and time.monotonic() > self._asked[name][0]):
                task = asyncio.create_task(self._list(self.catalogs[name]), name="anya2a-listing")
                self._asked[name] = time.monotonic() + _BETWEEN_LISTINGS, task
            if patient or name not in self._listed:
                waits.append(self._asked[name][1])
        if waits:
            await asyncio.wait(waits)

    async def close(self) -> None:
        listings = [task for _, task in self._asked.values()]
        for task in listings:
            task.cancel()
        closings = [hosted.agent.close() for hosted in (*self._fixed.values(), *self._made.values())]
        closings += [self.stage.close()] if self.stage else []
        await asyncio.gather(*listings, *closings, return_exceptions=True)

    def _admits(self, agent_id: str, principal: Principal) -> bool:
        return allows(principal, self._access.get(agent_id.partition("/")[0], _EVERY_ACCOUNT))

    def _matches(self, name: str, known: Collection[str], principal: Principal) -> list[str]:
        found = ids.matches(name, known)
        if not all(self._admits(each, principal) for each in found):
            return ids.matches(name, [each for each in known if self._admits(each, principal)])
        return found

    async def _persona(self, persona_id: str) -> persona.Persona:
        stored = await self.personas.get(persona_id) if self.personas else None
        if stored is None:
            raise Error("This persona has been deleted.")
        return stored.persona

    async def _list(self, catalog: Catalog) -> None:
        try:
            own_ids = await catalog.listing()
        except Error as error:
            if str(self.errors.get(catalog.name)) != str(error):
                logger.getChild("cards").warning("Cannot list the agents of %s: %s", catalog.name, error)
            self.errors[catalog.name] = error
            return
        self.errors.pop(catalog.name, None)
        self._listed[catalog.name] = [f"{catalog.name}/{each}" for each in own_ids if ids.is_id_part(each)]
