"""`connect`: from what a user names to a `Connection`."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from msgspec.structs import replace

from anya2a._blocking import SyncConnection
from anya2a._client.options import Options, check_seconds
from anya2a._connection import Connection
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_url
from anya2a._model.interfaces import Tasks

if TYPE_CHECKING:
    from anya2a._hub.run import Hosted


class Settings(TypedDict, total=False):
    """The keyword arguments of `connect`."""

    #: Sent with every request, and only to the agent's own origin.
    headers: Mapping[str, str] | None
    #: Speak this dialect, whatever the card says.
    dialect: str | None
    #: Seconds of silence allowed on a connection, a read or a stream.
    timeout: float | None
    #: Seconds that a whole turn may take.
    deadline: float | None
    #: Allow `http://` to another machine.
    allow_http: bool
    #: Bytes that the agent may send in one reply.
    max_reply: int | None
    #: Record every event in this SQLite file, and pick up its unfinished tasks.
    db: str | os.PathLike[str] | None
    #: Where agent ids are looked up: a path or a dict.
    config: str | os.PathLike[str] | Mapping[str, Any] | None


_OF_THE_AGENT = ("headers", "dialect", "timeout", "allow_http", "max_reply")


def connect(agent: str, **settings: Unpack[Settings]) -> Connection:
    """Connect to an agent by its URL, or by its id in the config.

    Nothing is sent until the first call. An agent named by id is always run through the log.
    """
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"connect() got an unexpected keyword argument {min(unknown)!r}")
    check_seconds("deadline", settings.get("deadline"))
    if is_url(agent) and settings.get("db") is None:
        return Connection(partial(_remote, Options(url=agent, **_overrides(settings))), settings.get("deadline"))
    return connect_through_log(agent, settings, recover=True)


def connect_sync(agent: str, **settings: Unpack[Settings]) -> SyncConnection:
    """`connect` for scripts and threads: the same methods, with nothing to await."""
    return SyncConnection(connect(agent, **settings))


def connect_through_log(agent: str, settings: Settings, *, recover: bool) -> Connection:
    hosted = hosted_agent(agent, settings)
    return Connection(partial(_logged, hosted, settings.get("db"), recover), settings.get("deadline"))


def hosted_agent(agent: str, settings: Settings) -> "Hosted":
    # The config, the hub and the backends load only for those who use them.
    from anya2a._config.agents import host, url_name
    from anya2a._config.files import load_config, no_config
    from anya2a._config.schema import A2AProvider

    overrides = _overrides(settings)
    Options(url=agent, **overrides)
    if is_url(agent):
        config = no_config()
        provider: Any = A2AProvider(name=url_name(agent), base_url=agent.strip())
    else:
        config = load_config(settings.get("config"))
        providers = {f"{each.name}/{ids.DEFAULT}": each for each in config.document.providers}
        provider = providers[ids.resolve(agent, providers)]
    if unfit := [key for key in overrides if not hasattr(provider, key)]:
        raise UsageError(f"{unfit[0]} applies to agents at a URL, and {agent} is not one.")
    if "headers" in overrides:
        overrides["headers"] = {**provider.headers, **overrides["headers"]}
    hosted = host(replace(provider, **overrides), config, shares_contexts=True)
    hosted.agent.prepare()
    return hosted


def _overrides(settings: Settings) -> dict[str, Any]:
    given: dict[str, Any] = dict(settings)
    return {key: given[key] for key in _OF_THE_AGENT if given.get(key) is not None and given[key] is not False}


@asynccontextmanager
async def _remote(options: Options) -> AsyncIterator[Tasks]:
    from anya2a._client.remote import Remote

    remote = Remote(options)
    try:
        yield remote
    finally:
        await remote.close()


@asynccontextmanager
async def _logged(hosted: "Hosted", db: str | os.PathLike[str] | None, recover: bool) -> AsyncIterator[Tasks]:
    from anya2a._config.files import database_path
    from anya2a._hub.tasks import HubTasks
    from anya2a._hub.upkeep import open_hub

    async with open_hub(database_path(db), [hosted], recover=recover) as hub:
        yield HubTasks(hub, hosted.id)
