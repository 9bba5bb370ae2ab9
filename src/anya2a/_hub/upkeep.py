"""Opening a hub, and what it does in the background while it is open."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from contextvars import Context
from functools import partial

from anya2a._hub.directory import Catalog, Directory
from anya2a._hub.hub import Closing, Hub
from anya2a._hub.lease import LEASE_SECONDS
from anya2a._hub.run import Hosted
from anya2a._hub.tasks import HubTasks
from anya2a._model.errors import StorageError
from anya2a._store.connector import Location
from anya2a._store.log import Log

logger = logging.getLogger("anya2a")

#: Processes that share a database see each other's commits within this many seconds, and two reads.
_LOOK_SECONDS = 0.1
_LISTING_SECONDS = 60


@asynccontextmanager
async def open_hub(
    location: Location,
    agents: Iterable[Hosted | Catalog] | Directory,
    *,
    recover: bool,
    retention: float | None = None,
    lease: float = LEASE_SECONDS,
    flush: bool = False,
) -> AsyncIterator[Hub]:
    """With `recover`, the hub takes over every lapsed task of its agents. Without, only those it is asked about."""
    log = await Log.open(location, flush=flush)
    hub = Hub(log, agents if isinstance(agents, Directory) else Directory(agents), HubTasks, lease)
    chores = [
        repeat(_LOOK_SECONDS, partial(_look_outside, hub)),
        repeat(lease / 10, partial(_keep_lease, hub)),
        repeat(lease / 10, partial(_sweep, hub, recover)),
        repeat(_LISTING_SECONDS, hub.agents.refresh),
    ]
    if recover:
        chores.append(repeat(lease / 20, partial(_take_offers, hub)))
    if retention is not None:
        chores.append(repeat(min(max(retention / 4, 0.25), 600), partial(_expire, hub, retention)))
    try:
        yield hub
    finally:
        try:
            await hub.drain()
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


def repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    async def for_ever() -> None:
        while True:
            try:
                await chore()
            except (StorageError, Closing) as error:
                logger.debug("Upkeep will try again: %s", error)
            except Exception:
                logger.exception("Upkeep failed, and will try again")
            await asyncio.sleep(seconds)

    # It belongs to no request, even if one opened the hub, so it takes no trace from one.
    return asyncio.create_task(for_ever(), name="anya2a-upkeep", context=Context())


async def _look_outside(hub: Hub) -> None:
    """Bring in the events, answers and cancels that other processes have committed."""
    if hub.feeds.open and await hub.log.changed_elsewhere():
        await hub.feeds.refresh()
        for record in await hub.log.signalled(hub.lease.holder) if hub.runs else ():
            if run := hub.runs.get(record.id):
                run.notice(record)


async def _keep_lease(hub: Hub) -> None:
    if not hub.runs:
        return
    hub.lease.keep()
    if hub.lease.was_late:
        runs = list(hub.runs.items())
        held = await hub.log.held(hub.lease.holder)
        for task_id, run in runs:
            if task_id not in held:
                run.leave()


async def _sweep(hub: Hub, recover: bool) -> None:
    if hub.closing or not (recover or hub.feeds.open):
        return
    takeovers = []
    for record in await hub.log.lapsed():
        feed = hub.feeds.open.get(record.id)
        if record.offered or hub.same_agent(record):
            if recover or feed:
                takeovers.append(hub.take_over(record))
        elif feed and not feed.writers:
            feed.abandoned = True
            feed.wake()
    await asyncio.gather(*takeovers)


async def _take_offers(hub: Hub) -> None:
    await asyncio.gather(*map(hub.take_offer, await hub.log.offered()))


async def _expire(hub: Hub, retention: float) -> None:
    definitions = {hosted.id: hosted.definition for hosted in map(hub.agents.get, hub.agents.ids()) if hosted}
    await hub.log.remove_finished(hub.log.now() - round(retention * 1000), definitions)
