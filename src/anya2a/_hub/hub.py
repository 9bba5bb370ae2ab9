"""A hub: a log, the agents that write to it, and what runs in the background while it is open."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial

from msgspec import Struct

from anya2a._hub.agents.directory import Catalog, Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.lease import LEASE_SECONDS
from anya2a._hub.old_tasks import OldTasks
from anya2a._hub.repeating import repeat
from anya2a._hub.run import Run
from anya2a._hub.scheduler import Scheduler, Supervise
from anya2a._hub.view import View
from anya2a._model.access import Principal
from anya2a._model.interfaces import Tasks
from anya2a._store.drivers.connector import Location, default_location
from anya2a._store.log import Log

#: Processes that share a database see each other's commits within this many seconds, and two reads.
_LOOK_SECONDS = 0.1
#: Seconds between listings of a provider's agents, and the most between passes over old tasks.
_LISTING_SECONDS = 60
_TIDY_SECONDS = 600


class Housekeeping(Struct, frozen=True):
    """What only a gateway does."""

    #: Seconds for which an ended task is kept. None for ever.
    retention: float | None = None
    #: The project, if the gateway serves all of its agents.
    project: str | None = None


class Hub:
    def __init__(
        self,
        log: Log,
        agents: Directory,
        *,
        recover: bool,
        shared_log: bool,
        lease: float,
        most_running: int | None,
        supervise: Supervise,
    ) -> None:
        self.log = log
        self.agents = agents
        agents.personas = log.personas
        self.scheduler = Scheduler(
            log,
            agents,
            self._find,
            recovers=recover,
            shared_log=shared_log,
            lease=lease,
            most_running=most_running,
            supervise=supervise,
        )

    def as_(self, principal: Principal, depth: int = 0) -> View:
        """The only way to a hub's agents and tasks. `depth` is how many agents the caller says it came through."""
        return View(self.scheduler, principal, depth)

    async def _find(self, name: str, principal: Principal) -> Tasks | None:
        view = self.as_(principal)
        found = await view.find(name)
        return view.tasks(found[0], outside=True) if len(found) == 1 else None


@asynccontextmanager
async def open_hub(
    location: Location,
    agents: Iterable[Hosted | Catalog] | Directory,
    *,
    recover: bool,
    housekeeping: Housekeeping | None = None,
    lease: float = LEASE_SECONDS,
    flush: bool = True,
    most_running: int | None = None,
    supervise: Supervise = Run.supervise,
) -> AsyncIterator[Hub]:
    """With `recover`, the hub takes over every lapsed task of its agents. Without, only those it is asked about."""
    log = await Log.open(location, flush=flush)
    hub = Hub(
        log,
        agents if isinstance(agents, Directory) else Directory(agents),
        recover=recover,
        shared_log=location == default_location(),
        lease=lease,
        most_running=most_running,
        supervise=supervise,
    )
    chores = [
        repeat(_LOOK_SECONDS, hub.scheduler.look_outside),
        repeat(lease / 20, hub.scheduler.sweep),
        repeat(_LISTING_SECONDS, hub.agents.refresh),
    ]
    if housekeeping:
        old, retention = OldTasks(hub.scheduler, housekeeping.project), housekeeping.retention
        pause = _TIDY_SECONDS if retention is None else min(max(retention / 4, 0.25), _TIDY_SECONDS)
        chores += [repeat(lease / 2, old.end_stranded), repeat(pause, partial(old.tidy, retention))]
    try:
        yield hub
    finally:
        try:
            await hub.scheduler.drain()
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.gather(*chores, return_exceptions=True)
            await hub.agents.close()
            await log.close()


class LazyHub:
    """A hub that is opened when it is first needed."""

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[Hub]]) -> None:
        self._opener = opener
        self._lock = asyncio.Lock()
        self._stack = AsyncExitStack()
        self.hub: Hub | None = None

    async def open(self) -> Hub:
        if self.hub is None:
            async with self._lock:
                self.hub = self.hub or await self._stack.enter_async_context(self._opener())
        return self.hub

    async def aclose(self) -> None:
        async with self._lock:
            await self._stack.aclose()
            self.hub = None
