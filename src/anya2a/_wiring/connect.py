"""`connect`: from what a user names to a `Connection`."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import cache, partial
from typing import TypedDict, Unpack

from anya2a._api.connection import Connection, ForCaller, for_everyone
from anya2a._api.sync import SyncConnection
from anya2a._backends.remote import RemoteAgent
from anya2a._client.auth.base import Auth
from anya2a._client.options import CardSource, check_seconds
from anya2a._config.files import Config, ConfigSource, no_config
from anya2a._config.schema import PersonaProvider
from anya2a._hub.agents.sources import Source
from anya2a._hub.hub import Hub
from anya2a._hub.scheduler import Options
from anya2a._model import ids, origin, persona
from anya2a._model.access import came_by_gateway
from anya2a._model.interfaces import Agent, Tasks
from anya2a._model.retry import Retry
from anya2a._wiring.agents import sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import database_path, open_hub
from anya2a._wiring.targets import Target, WithSettings, find, label_of, resolve, stand_in_for
from anya2a._wiring.words import remote_at


class Settings(TypedDict, total=False):
    """The keyword arguments of `connect`. docs/python.md describes them."""

    auth: Auth | Sequence[Auth] | None
    headers: Mapping[str, str] | None
    card: CardSource | None
    trusted_keys: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    endpoint: str | None
    dialect: str | None
    timeout: float | None
    deadline: float | None
    retry: Retry | None
    allow_http: bool
    max_reply: int | None
    allow_skills: Sequence[str] | None
    block_skills: Sequence[str] | None
    db: str | os.PathLike[str] | None
    config: ConfigSource


def connect(agent: Target, **settings: Unpack[Settings]) -> Connection:
    """Connect to an agent by its URL, its AgentCore ARN, its id in the config, a provider's settings, or its function.

    Nothing is sent until the first call. A function, or an agent named by id, is always run through the log.
    """
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"connect() got an unexpected keyword argument {min(unknown)!r}")
    return open_connection(agent, settings, logged=_is_logged(agent, settings), recover=True)


def connect_sync(agent: Target, **settings: Unpack[Settings]) -> SyncConnection:
    """`connect` for scripts and threads: the same methods, with nothing to await."""
    return SyncConnection(connect(agent, **settings))


def open_connection(
    agent: Target, settings: Settings, *, logged: bool, recover: bool, blocking: bool = False
) -> Connection:
    """With `blocking`, a remote agent is not asked to stream."""
    check_seconds("deadline", settings.get("deadline"))
    opener = partial(_tasks, agent, settings, logged, recover, blocking)
    alone = not isinstance(agent, Mapping) and settings.keys() <= {"db", "deadline"}
    target = agent if alone else WithSettings(agent, settings)
    return Connection(opener, settings.get("deadline"), label_of(agent), target)


def _is_logged(agent: Target, settings: Settings) -> bool:
    by_id = remote_at(agent) is None if isinstance(agent, str) else not isinstance(agent, Mapping)
    # What a program under test would keep in the user's own log stays out of it.
    return (by_id and stand_in_for(agent) is None) or settings.get("db") is not None


@asynccontextmanager
async def _tasks(
    agent: Target, settings: Settings, logged: bool, recover: bool, blocking: bool
) -> AsyncIterator[ForCaller]:
    # Only for an agent of the config may its `.env` name the database.
    name = agent if isinstance(agent, str) and not (remote_at(agent) or stand_in_for(agent)) else None
    config = load_config(settings.get("config")) if name else no_config()
    personas = config if name and _is_persona(name, config) else None
    if name and personas:
        # It may call any of the config's agents, and it may be known only to the log.
        sources, recover = sources_of(config), False
    else:
        hosted, access = await find(agent, settings, blocking=blocking, config=config if name else None)
        if isinstance(backend := hosted.agent(), RemoteAgent) and not logged:
            async with aclosing(backend.remote) as remote:
                yield for_everyone(remote)
            return
        sources, name = [Source(hosted.id.partition("/")[0], access, hosted)], hosted.id
    location = database_path(settings.get("db"), config.env.variables())
    others = (lambda: config) if config.source else cache(partial(load_config, settings.get("config")))
    options = Options(recover=recover, is_program=not came_by_gateway(origin.current().principal))
    async with open_hub(location, sources, options, personas, others=others) as hub:
        await _as_caller(hub, name)
        yield partial(_as_caller, hub, name)


async def _as_caller(hub: Hub, name: str) -> Tasks:
    view = hub.as_(origin.current().principal)
    found = await view.find(name)
    return view.tasks(found[0] if len(found) == 1 else resolve(ids.short(name), await view.agent_ids()))


def _is_persona(name: str, config: Config) -> bool:
    configured = [f"{each.name}/{ids.DEFAULT}" for each in config.document.providers if type(each) is PersonaProvider]
    return len(ids.matches(name, configured)) == 1 or bool(config.document.models and persona.ID.fullmatch(name))


async def find_agent(agent: Target, settings: Settings) -> Agent:
    return (await find(agent, settings))[0].agent()
