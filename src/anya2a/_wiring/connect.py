"""`connect`: from what a user names to a `Connection`."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any, TypedDict, Unpack

from anya2a._api.connection import Connection, ForCaller, for_everyone
from anya2a._api.sync import SyncConnection
from anya2a._backends.remote import RemoteAgent
from anya2a._client.auth.base import Auth
from anya2a._client.http.retry import Retry
from anya2a._client.options import CardSource, check_seconds
from anya2a._config.files import Config, ConfigSource, no_config
from anya2a._config.schema import A2AProvider, AnyRemote, PersonaProvider
from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.sources import Source
from anya2a._hub.hub import Hub
from anya2a._hub.scheduler import Options
from anya2a._model import ids, origin, persona
from anya2a._model.access import MACHINE_USER, STRANGER, Access
from anya2a._model.errors import UsageError
from anya2a._model.interfaces import Agent, Tasks
from anya2a._wiring.agents import source_of, sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import database_path, open_hub
from anya2a._wiring.words import remote_at

#: A URL, an AgentCore ARN, an id from the config, or one provider as the config would have it.
Target = str | Mapping[str, Any]

#: The URLs that `anya2a.testing` has put in place of agents.
STAND_INS: dict[str, str] = {}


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


_NOT_OF_THE_AGENT = ("deadline", "db", "config")
_FIT_FOR_A_STAND_IN = ("allow_skills", "block_skills", "headers", "timeout", "retry", "max_reply")


def connect(agent: Target, **settings: Unpack[Settings]) -> Connection:
    """Connect to an agent by its URL, its AgentCore ARN, its id in the config, or a provider's settings.

    Nothing is sent until the first call. An agent named by id is always run through the log.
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
    return Connection(opener, settings.get("deadline"), _label(agent))


def _is_logged(agent: Target, settings: Settings) -> bool:
    by_id = isinstance(agent, str) and remote_at(agent) is None
    # What a program under test would keep in the user's own log stays out of it.
    return (by_id and _stand_in(agent) is None) or settings.get("db") is not None


def _stand_in(agent: Target) -> str | None:
    return STAND_INS.get(agent.rstrip("/")) if isinstance(agent, str) else None


def _label(agent: Target) -> str:
    if isinstance(agent, Mapping):
        keys = ("name", "type", "baseUrl", "arn", "resource", "space", "agent")
        return " ".join(_label(agent[key]) for key in keys if isinstance(agent.get(key), str))
    return remote.name if (remote := remote_at(agent)) else ids.short(agent)


@asynccontextmanager
async def _tasks(
    agent: Target, settings: Settings, logged: bool, recover: bool, blocking: bool
) -> AsyncIterator[ForCaller]:
    # Only for an agent of the config may its `.env` name the database.
    name = agent if isinstance(agent, str) and not (remote_at(agent) or _stand_in(agent)) else None
    config = load_config(settings.get("config")) if name else no_config()
    personas = config if name and _is_persona(name, config) else None
    if name and personas:
        # It may call any of the config's agents, and it may be known only to the log.
        sources, recover = sources_of(config), False
    else:
        hosted, access = await _find(agent, settings, blocking, config if name else None)
        if isinstance(backend := hosted.agent(), RemoteAgent) and not logged:
            async with aclosing(backend.remote) as remote:
                yield for_everyone(remote)
            return
        sources, name = [Source(hosted.id.partition("/")[0], access, hosted)], hosted.id
    location = database_path(settings.get("db"), config.env.variables())
    async with open_hub(location, sources, Options(recover=recover), personas) as hub:
        await _as_caller(hub, name)
        yield partial(_as_caller, hub, name)


async def _as_caller(hub: Hub, name: str) -> Tasks:
    view = hub.as_(origin.current().principal)
    found = await view.find(name)
    return view.tasks(found[0] if len(found) == 1 else _resolve(ids.short(name), await view.agent_ids()))


def _resolve(name: str, known: list[str]) -> str:
    """Code that runs for a caller may pass an error on, so that one names no other agent."""
    if (principal := origin.current().principal) is STRANGER:
        raise UsageError(
            "This thread runs for no known caller, so it may use no agent. Start it with asyncio.to_thread."
        )
    if principal != MACHINE_USER:
        raise UsageError(f"The config has no agent {name!r} that this caller may use.")
    return ids.resolve(name, known)


def _is_persona(name: str, config: Config) -> bool:
    configured = [f"{each.name}/{ids.DEFAULT}" for each in config.document.providers if type(each) is PersonaProvider]
    return len(ids.matches(name, configured)) == 1 or bool(config.document.models and persona.ID.fullmatch(name))


async def find_agent(agent: Target, settings: Settings) -> Agent:
    return (await _find(agent, settings, blocking=False))[0].agent()


async def _find(
    agent: Target, settings: Settings, blocking: bool, config: Config | None = None
) -> tuple[Hosted, Access]:
    overrides = {k: v for k, v in settings.items() if k not in _NOT_OF_THE_AGENT and v is not None and v is not False}
    if url := _stand_in(agent):
        # Under the name of the agent that it stands in for, so that a log outlives it.
        name = _label(agent).replace("/", ".")
        kept = {key: value for key, value in overrides.items() if key in _FIT_FOR_A_STAND_IN}
        [stand_in] = source_of(A2AProvider(name=name, base_url=url), no_config(), kept, shares_ids=True).agents.values()
        stand_in.definition = stand_in.project = f"stand-in for {name}"
        return stand_in, Access()
    if isinstance(agent, Mapping):
        config = load_config({"providers": [{"name": agent.get("type"), **agent}]})
    elif remote := remote_at(agent):
        config = no_config([remote])
    elif config is None:
        config = load_config(settings.get("config"))
    providers = {provider.name: provider for provider in config.document.providers}
    given = {**overrides, "blocking": blocking}
    directory = Directory(source_of(each, config, given, shares_ids=True) for each in providers.values())
    if isinstance(agent, str) and config.source:
        async with aclosing(directory):  # No agent is built yet, so this only ends the listings.
            found = await directory.find(agent, MACHINE_USER)
        # With nothing to choose from, the fault is not in the name.
        if not found and not directory.ids() and directory.errors():
            raise next(iter(directory.errors().values()))
        agent_id = found[0] if len(found) == 1 else _resolve(agent, directory.ids())
    elif directory.ids():
        [agent_id] = directory.ids()
    else:
        raise UsageError('This provider has many agents. Name one with the key "agent".')
    provider = providers[agent_id.partition("/")[0]]
    if (for_remotes := overrides.keys() - {"allow_http"}) and not isinstance(provider, AnyRemote):
        raise UsageError(f"{min(for_remotes)} applies to remote agents, and {ids.short(agent_id)} is not one.")
    hosted = directory.get(agent_id)
    assert hosted
    # An agent that is given no name is known only by its address and its credentials.
    is_named = "name" in agent if isinstance(agent, Mapping) else bool(config.source)
    hosted.project = hosted.project if is_named else hosted.definition
    return hosted, directory.sources[provider.name].access
