"""Opening a hub: which database, and with which agents."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from anya2a._config.files import Config
from anya2a._hub.agents.sources import Source
from anya2a._hub.hub import Hub
from anya2a._hub.scheduler import Options
from anya2a._hub.view import View
from anya2a._model.access import Principal
from anya2a._model.errors import Declined, UsageError
from anya2a._store.database import connect
from anya2a._store.drivers.connector import Location, PostgresUrl, default_location
from anya2a._store.log import Log
from anya2a._wiring.targets import child_agent


@asynccontextmanager
async def open_hub(
    location: Location,
    sources: Iterable[Source],
    options: Options,
    personas: Config | None = None,
    flush: bool = True,
    *,
    others: Callable[[], Config] | None = None,
) -> AsyncIterator[Hub]:
    """Given a config for `personas`, the hub also has those that were made at run time.

    `others` gives the config of agents that turns may call besides the hub's own. By default it is looked for.
    """
    log = await Log.open(location, flush=flush)
    try:
        sources = [*sources, *persona_sources(personas, log)]
        options = replace(options, shared_log=location == default_location())
        async with aclosing(Hub(log, sources, partial(child_agent, others), options)) as hub:
            yield hub
    finally:
        await log.close()


def persona_sources(config: Config | None, log: Log) -> list[Source]:
    if not (config and config.document.models):
        return []
    from anya2a._wiring.personas import persona_source

    return [persona_source(config, log)]


class LazyHub:
    """A hub that is opened when it is first needed."""

    def __init__(self, opener: Callable[[], AbstractAsyncContextManager[Hub]]) -> None:
        self._opener = opener
        self._lock = asyncio.Lock()
        self._stack = AsyncExitStack()
        self.hub: Hub | None = None
        #: Its database is away. Callers are refused until someone's `open_now` works.
        self.waiting = False

    async def open(self) -> Hub:
        if self.hub is None and self.waiting:
            raise Declined("down", "The gateway is waiting for its task log.", retry_after=1)
        return await self.open_now()

    async def open_now(self) -> Hub:
        if self.hub is None:
            async with self._lock:
                self.hub = self.hub or await self._stack.enter_async_context(self._opener())
        return self.hub

    async def view(self, principal: Principal, depth: int, address: str = "") -> View:
        return (self.hub or await self.open()).as_(principal, depth, address)

    async def aclose(self) -> None:
        async with self._lock:
            await self._stack.aclose()
            self.hub = None


def database_path(given: str | os.PathLike[str] | None, variables: Mapping[str, str] = os.environ) -> Location:
    """A SQLite file or a PostgreSQL URL. No error repeats the text, which may hold a password."""
    text = os.fspath(given or variables.get("ANYA2A_DB") or default_location())
    if text.startswith(("postgresql:", "postgres:")):
        return PostgresUrl(text)
    text = text.removeprefix("sqlite:///")
    if re.search(r"://|^:memory:$|\bpassword=", text):
        raise UsageError("The database must be the path of a SQLite file, or a postgresql:// URL.")
    return Path(text).expanduser()


def existing_database(given: str | None) -> Location:
    """For a command that adds nothing. A database that was named and is missing is a slip, not an empty one."""
    location = database_path(given)
    if given or os.environ.get("ANYA2A_DB"):
        connect(location, create=False).close()
    return location
