"""The agents that a hub runs: those named in its config, and those that a provider lists."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct

from anya2a._hub.run import Hosted
from anya2a._model import ids
from anya2a._model.errors import Error

logger = logging.getLogger("anya2a")

#: Seconds before a provider is asked again, so that callers of unknown ids cannot flood it.
_BETWEEN_LISTINGS = 1.0
#: Agents that are taken on trust while their provider cannot list them.
_MAX_UNLISTED = 256


class Catalog(Struct, frozen=True):
    """A provider with many agents."""

    name: str
    #: Asks the provider for its agents' own ids.
    listing: Callable[[], Awaitable[list[str]]]
    host: Callable[[str], Hosted]


class Directory:
    def __init__(self, entries: Iterable[Hosted | Catalog]) -> None:
        entries = list(entries)
        self._fixed = {each.id: each for each in entries if isinstance(each, Hosted)}
        self._made: dict[str, Hosted] = {}
        self._listed: dict[str, list[str]] = {}
        self._asked: dict[str, tuple[float, asyncio.Task[None]]] = {}
        self.catalogs = {each.name: each for each in entries if isinstance(each, Catalog)}
        #: Why a provider's last listing failed.
        self.errors: dict[str, Error] = {}

    def add(self, hosted: Hosted) -> None:
        self._fixed[hosted.id] = hosted

    def ids(self) -> list[str]:
        """The agents known so far."""
        return [*self._fixed, *(each for name in self.catalogs for each in self._listed.get(name, ()))]

    def get(self, agent_id: str) -> Hosted | None:
        """The agent for an id that `find` gave, or that the log holds."""
        if hosted := self._fixed.get(agent_id) or self._made.get(agent_id):
            return hosted
        provider, _, own_id = agent_id.partition("/")
        if provider not in self.catalogs or not ids.is_id_part(own_id):
            return None
        return self._made.setdefault(agent_id, self.catalogs[provider].host(own_id))

    async def find(self, name: str) -> list[str]:
        """The ids that a caller's name for an agent could mean."""
        if (found := ids.matches(name, self._fixed)) or not self.catalogs or not name:
            return found
        provider, _, own_id = name.replace("~", "/").partition("/")
        if not own_id or not (found := ids.matches(name, self.ids())):
            await self.refresh([provider] if own_id else self.catalogs, patient=bool(own_id))
            found = ids.matches(name, self.ids())
        whole = f"{provider}/{own_id}"
        # While a provider is down, its agents' stored tasks must stay within reach.
        trusted = provider in self.errors and (whole in self._made or len(self._made) < _MAX_UNLISTED)
        return [whole] if not found and trusted and self.get(whole) else found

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
        await asyncio.gather(*listings, *closings, return_exceptions=True)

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
