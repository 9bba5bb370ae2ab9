"""Make agents from providers. Nothing is imported, expanded or contacted until an agent is first used."""

import functools
import hashlib
import re
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from anya2a._backends.coding import clis
from anya2a._backends.command import MAX_PROCESSES, CommandAgent
from anya2a._backends.deferred import DeferredAgent
from anya2a._backends.function.agent import FunctionAgent
from anya2a._client.options import Options
from anya2a._client.platforms import elastic
from anya2a._config.environment import expand
from anya2a._config.files import Config, no_config
from anya2a._config.schema import (
    A2AProvider,
    AnyCoding,
    AnyProvider,
    AnyRemote,
    ClaudeProvider,
    CommandProvider,
    ElasticProvider,
    PersonaProvider,
    PythonProvider,
)
from anya2a._hub.agents.directory import Catalog
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import exact, ids
from anya2a._model.errors import UsageError
from anya2a._model.interfaces import Agent
from anya2a._wiring.remotes import auth_label, options_for
from anya2a._wiring.targets import load_function, name_of

P = TypeVar("P", bound=AnyProvider)
T = TypeVar("T")

#: The keys that say which agent a provider means, and whose credentials it uses. None holds a secret.
_WHICH_AGENT = ("type", "arn", "qualifier", "resource", "space", "agent")
_WHOSE = ("scheme", "envVar", "headersFromEnv", "clientId", "profile", "credentialsFile")


def host(
    provider: AnyProvider,
    config: Config,
    overrides: Mapping[str, Any] | None = None,
    *,
    shares_ids: bool = False,
    apart: bool = False,
) -> Hosted | Catalog:
    """`overrides` are arguments of `connect`, and apply only to remote agents. `apart` is `FunctionAgent`'s."""
    given = overrides or {}
    # A coding CLI keeps its conversations on its host.
    project = project_of(config) + (f"@{socket.gethostname()}" if isinstance(provider, AnyCoding) else "")

    def hosted(own_id: str, build: Callable[[], Agent], definition: str) -> Hosted:
        agent, limit = DeferredAgent(build, **_traits(provider)), given.get("max_reply", provider.max_reply)
        return Hosted(f"{provider.name}/{own_id}", agent, definition, project, provider.deadline, limit)

    def remote(options: Options) -> Agent:
        from anya2a._backends.remote import RemoteAgent  # aiohttp takes a fifth of a second to import.

        return RemoteAgent(options, shares_ids=shares_ids, has_deadline=provider.deadline is not None)

    if isinstance(provider, PersonaProvider):
        from anya2a._wiring.personas import configured_persona

        cast = _when_needed(provider, config, lambda ready: configured_persona(ready, config))
        return hosted(ids.DEFAULT, cast, _digest(["persona", str(config.folder)]))
    if not isinstance(provider, AnyRemote):
        build = _when_needed(provider, config, lambda ready: _local(ready, config, apart))
        return hosted(ids.DEFAULT, build, _local_definition(provider, config.folder))
    definition = _remote_definition(provider, config.folder, auth_label(given))
    if not isinstance(provider, ElasticProvider):
        build = _when_needed(provider, config, lambda ready: remote(options_for(ready, config, given)))
        return hosted(ids.DEFAULT, build, definition)
    options = _when_needed(provider, config, lambda ready: options_for(ready, config, given))

    def kibana_agent(own_id: str) -> Hosted:
        return hosted(own_id, lambda: remote(elastic.agent_options(options(), own_id)), definition)

    async def listing() -> list[str]:
        return await elastic.list_agents(options())

    return kibana_agent(provider.agent) if provider.agent else Catalog(provider.name, listing, kibana_agent)


def host_all(config: Config, *, apart: bool = False) -> list[Hosted | Catalog]:
    return [host(provider, config, apart=apart) for provider in config.document.providers]


def host_function(name: str, function: Callable[..., object]) -> Hosted:
    if not ids.is_id_part(name):
        raise UsageError(f"The name {name!r} must be 1 to 128 letters, digits, '_', '.' or '-'.")
    where = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', name)}"
    agent = FunctionAgent(function, known_as=name)
    return Hosted(f"{name}/{ids.DEFAULT}", agent, _digest(["python", where, str(Path.cwd())]), project_of(no_config()))


def project_of(config: Config) -> str:
    """A config file, in either format. For agents that are named without one, the working folder."""
    return _digest([str(config.folder), Path(config.source).stem])[:16]


def _traits(provider: AnyProvider) -> dict[str, bool | int]:
    if isinstance(provider, AnyCoding):
        return {"in_order": True, "host_bound": True, "concurrency": provider.concurrency}
    if isinstance(provider, CommandProvider):
        return {"concurrency": MAX_PROCESSES}
    if isinstance(provider, AnyRemote):
        return {"resumes": True}
    return {"in_order": True, "replies_in_message": isinstance(provider, PersonaProvider)}


def _when_needed(provider: P, config: Config, make: Callable[[P], T]) -> Callable[[], T]:
    """Makes something once from the provider with its variables expanded, trying again at each call until it can."""

    @functools.cache
    def made() -> T:
        if not config.source:
            return make(provider)  # It was named directly, so its text is literal.
        try:
            stated = expand(msgspec.to_builtins(provider), config.env.variables())
            return make(msgspec.convert(stated, type(provider)))
        except UsageError as error:
            raise UsageError(f"{config.source}: {provider.name}: {error.message}", unsent=True) from error

    return made


def _local(provider: PythonProvider | CommandProvider | AnyCoding, config: Config, apart: bool) -> Agent:
    folder, variables = config.folder, config.env.variables
    if isinstance(provider, PythonProvider):
        function = load_function(provider.target, folder)
        return FunctionAgent(function, provider.description, name_of(provider.target), apart=apart)
    cwd = folder / Path(provider.cwd).expanduser()
    if isinstance(provider, CommandProvider):
        return CommandAgent(provider.name, provider.command, cwd, provider.env, variables, provider.description)
    from anya2a._backends.coding.agent import CodingAgent, Setup

    setup = msgspec.convert(msgspec.structs.asdict(provider) | {"cwd": cwd, "config_folder": folder}, Setup)
    cli = clis.CLAUDE if isinstance(provider, ClaudeProvider) else clis.recognise(provider.command)
    return CodingAgent(cli, setup, variables)


# A definition is an agent's address or code. Logs hold them, so how they are made is part of the database format.


def _local_definition(provider: PythonProvider | CommandProvider | AnyCoding, folder: Path) -> str:
    if isinstance(provider, PythonProvider):
        return _digest(["python", provider.target, str(folder)])
    if isinstance(provider, AnyCoding):  # A CLI keeps its conversations on its host.
        return _digest(["coding", provider.command, str(folder / provider.cwd), socket.gethostname()])
    return _digest(["command", provider.command, str(folder / provider.cwd)])


def _remote_definition(provider: AnyRemote, folder: Path, given_auth: list[str]) -> str:
    url = (provider.base_url or "").rstrip("/")
    stated = msgspec.to_builtins(provider)
    whose = [(stated["auth"] or {}).get(key) for key in _WHOSE] + sorted(map(str.lower, provider.headers)) + given_auth
    special = any(whose) or provider.tls or provider.card or provider.endpoint or any(mark in url for mark in "?@$")
    if isinstance(provider, A2AProvider) and not (special or provider.trusted_keys):
        return url  # It holds no secret, and it is all that another command needs to carry a task on.
    which = [re.sub(r"//[^/]*@", "//", url.partition("?")[0]), *map(stated.get, _WHICH_AGENT)]
    # Variables may mean another agent in another project.
    return _digest([which, whose, str(folder) if "${" in str(which) else ""])


def _digest(value: object) -> str:
    return hashlib.sha256(exact.dumps(value)).hexdigest()[:32]
