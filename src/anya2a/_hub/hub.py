"""A hub: a log, the agents that write to it, and what runs in the background while it is open."""

import asyncio
from collections.abc import Iterable

from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.sources import Source
from anya2a._hub.audit import Actor
from anya2a._hub.background import Background
from anya2a._hub.children import TurnChildren
from anya2a._hub.scheduler import MakeAgent, Options, Scheduler
from anya2a._hub.search import Indexer
from anya2a._hub.sweep import Sweep
from anya2a._hub.view import View
from anya2a._model.access import Principal
from anya2a._model.stored import Record
from anya2a._store.log import Log

#: Processes that share a database see each other's commits within this many seconds, and two reads.
_LOOK_SECONDS = 0.1
#: Seconds between listings of a provider's agents. A call to one that is not yet listed asks at once.
_LISTING_SECONDS = 60
#: Seconds for a request that found an agent just before a reload to begin its turn.
_RETIRE_AFTER = 2


class Hub:
    def __init__(self, log: Log, sources: Iterable[Source], make_agent: MakeAgent, options: Options) -> None:
        self.log = log
        self.agents = Directory(sources)
        self.scheduler = Scheduler(log, self.agents, self._children_of, make_agent, options)
        #: The ids of the agents that a reload has replaced or removed.
        self.retired: set[str] = set()
        self.background = Background()
        self._indexer = Indexer(log, self.background)
        sweep = Sweep(self.scheduler)
        self.background.repeat(_LOOK_SECONDS, sweep.look_outside, "look")
        self.background.repeat(options.lease / 20, sweep.start_what_is_due, "sweep")
        self.background.repeat(_LISTING_SECONDS, self.agents.refresh, "listings")

    def as_(self, principal: Principal, depth: int = 0, address: str = "") -> View:
        """The only way to a hub's agents and tasks. `depth` is how many agents the caller says it came through."""
        return View(self.scheduler, self._indexer, Actor(principal, address, depth))

    def serve(self, sources: Iterable[Source]) -> None:
        """Serve these from now on. Running turns keep the agents that they have."""
        before, self.agents.sources = self.agents.sources, Directory(sources).sources
        for source in before.values():
            if self.agents.sources.get(source.provider) is not source:
                self.retired.update(source.agents)
                self.background.start(self._retire(source), "retire")

    async def aclose(self) -> None:
        try:
            await self.scheduler.drain()
        finally:
            await self.background.aclose()
            await self.agents.aclose()

    async def _retire(self, source: Source) -> None:
        try:
            await asyncio.sleep(_RETIRE_AFTER)
            if turns := self.scheduler.turns_of(source.provider):
                await asyncio.wait(turns)
        finally:
            await source.close()

    def _children_of(self, parent: Record, deadline: int | None) -> TurnChildren:
        return TurnChildren(self.scheduler, parent, deadline)
