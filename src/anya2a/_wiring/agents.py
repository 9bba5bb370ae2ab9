"""Make agents from providers. Nothing is imported, expanded or contacted until an agent is first used."""

import hashlib
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from anya2a._backends.coding.settings import CodingProvider
from anya2a._backends.function.agent import FunctionAgent, PythonProvider
from anya2a._backends.function.targets import Servable
from anya2a._client.options import Options
from anya2a._client.platforms import elastic
from anya2a._config.environment import expand
from anya2a._config.files import Config, no_config
from anya2a._config.schema import A2AProvider, AnyRemote, ElasticProvider, PersonaProvider
from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.agents.sources import Catalog, Source
from anya2a._hub.hub import Hub
from anya2a._model import exact, ids
from anya2a._model.access import Access, only
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_url, without_secrets
from anya2a._model.interfaces import Agent, Traits
from anya2a._model.settings import Place, Provider
from anya2a._model.stored import Record
from anya2a._wiring.backends import BUILDERS
from anya2a._wiring.remotes import auth_label, options_for, replica_options

if TYPE_CHECKING:
    from anya2a._backends.remote import RemoteAgent

P = TypeVar("P", bound=Provider)
T = TypeVar("T")

#: The keys that say which agent a provider means, and whose credentials it uses. None holds a secret.
_WHICH_AGENT = ("type", "arn", "qualifier", "resource", "space", "agent")
_WHOSE = ("scheme", "envVar", "headersFromEnv", "clientId", "profile", "credentialsFile")


def source_of(
    provider: Provider,
    config: Config,
    given: Mapping[str, Any] = {},
    *,
    shares_ids: bool = False,
    own_process: bool = False,
) -> Source:
    """`given` are arguments of `connect`, and apply only to remote agents."""
    traits, project, access = provider.traits, project_of(config), _access(provider, config)
    if traits.host_bound:
        project = f"{project}@{socket.gethostname()}"
    if isinstance(provider, CodingProvider):
        traits = replace(traits, concurrency=provider.concurrency)
    if isinstance(provider, AnyRemote):
        definition = _remote_definition(provider, config.folder, auth_label(given))
    else:
        definition = _digest(provider.definition(config.folder))

    def hosted(own_id: str, build: Callable[[], Agent]) -> Hosted:
        return Hosted(
            id=f"{provider.name}/{own_id}",
            build=build,
            traits=traits,
            definition=definition,
            project=project,
            code=provider.target if isinstance(provider, PythonProvider) else "",
            deadline=provider.deadline,
            most_running=provider.limits.tasks,
            is_shared=not provider.owner,
            max_reply=given.get("max_reply", provider.max_reply),
        )

    def remote(options: Options) -> "RemoteAgent":
        from anya2a._backends.remote import RemoteAgent  # aiohttp takes a fifth of a second to import.

        return RemoteAgent(options, shares_ids=shares_ids, has_deadline=provider.deadline is not None)

    def build(ready: Provider) -> Agent:
        if isinstance(ready, A2AProvider) and len(ready.urls) > 1:
            from anya2a._backends.replicas import ReplicatedAgent

            return ReplicatedAgent(replica_options(ready, config, given), remote)
        if isinstance(ready, AnyRemote):
            return remote(options_for(ready, config, given))
        if isinstance(ready, PersonaProvider):
            from anya2a._wiring.personas import configured_persona

            return configured_persona(ready, config)
        place = Place(folder=config.folder, variables=config.env.variables, own_process=own_process)
        return BUILDERS[type(ready)](ready, place)

    if not isinstance(provider, ElasticProvider):
        return Source(provider.name, access, hosted(ids.DEFAULT, _when_needed(provider, config, build)))
    options = _when_needed(provider, config, lambda ready: options_for(ready, config, given))

    def kibana_agent(own_id: str) -> Hosted:
        return hosted(own_id, lambda: remote(elastic.agent_options(options(), own_id)))

    if provider.agent:
        return Source(provider.name, access, kibana_agent(provider.agent))
    return Catalog(provider.name, access, lambda: elastic.list_agents(options()), kibana_agent)


def sources_of(config: Config, *, own_process: bool = False) -> list[Source]:
    return [source_of(provider, config, own_process=own_process) for provider in config.document.providers]


@asynccontextmanager
async def listed_agents(config: Config) -> AsyncIterator[Directory]:
    """The config's agents with no hub, once each provider that lists its own has been asked."""
    async with aclosing(Directory(sources_of(config))) as directory:
        await directory.refresh()
        yield directory


def add_agent_of(hub: Hub, record: Record) -> None:
    """An agent that was named on a command line is in no config, but the log has its URL or, if durable, its target."""
    if hub.scheduler.agent_for(record):
        return
    name, code = ids.short(record.agent), record.replayed_with.code
    provider: Provider
    if is_url(record.definition):
        provider = A2AProvider(name=name, base_url=record.definition, allow_http=True)
    elif code and not code.startswith("__main__:") and "<" not in code:
        provider = PythonProvider(name=name, target=code)
    else:
        return
    source = source_of(provider, no_config())
    # A function's definition covers its folder, so no other project's code is imported.
    if (hosted := source.agents[record.agent]).definition == record.definition:
        hosted.project = record.project
        hub.serve([*hub.agents.sources.values(), source])


def function_source(name: str, function: Servable, traits: Traits = PythonProvider.traits) -> Source:
    where = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', name)}"
    try:
        provider = PythonProvider(name=name, target=where)
    except ValueError as error:
        raise UsageError(f"Cannot serve this: {error}.") from None
    hosted = Hosted(
        id=f"{name}/{ids.DEFAULT}",
        build=partial(FunctionAgent, function, known_as=name),
        traits=traits,
        definition=_digest(provider.definition(Path.cwd())),
        project=project_of(no_config()),
        code=where,
    )
    return Source(name, Access(), hosted)


def project_of(config: Config) -> str:
    """A config file, in either format. For agents that are named without one, the working folder."""
    return _digest([str(config.folder), Path(config.source).stem])[:16]


def _access(provider: Provider, config: Config) -> Access:
    try:
        names = expand([provider.owner] if provider.owner else provider.allow, config.env.variables())
    except UsageError:  # An unset variable stops no other provider, and opens this one to no account.
        return only()
    return Access(None if names is None else frozenset(names), provider.public)


def _when_needed(provider: P, config: Config, make: Callable[[P], T]) -> Callable[[], T]:
    """Makes something once from the provider with its variables expanded, trying again at each call until it can."""

    @cache
    def made() -> T:
        if not config.source:
            return make(provider)  # It was named directly, so its text is literal.
        try:
            return make(config.expanded(provider))
        except UsageError as error:
            raise UsageError(f"{config.source}: {provider.name}: {error.message}", unsent=True) from error

    return made


def _remote_definition(provider: AnyRemote, folder: Path, given_auth: list[str]) -> str:
    """Logs hold it, so how it is made is part of the database format."""
    listed = provider.urls if isinstance(provider, A2AProvider) else [provider.base_url or ""]
    url = listed[0].rstrip("/")
    if len(listed) > 1:
        url = " ".join(sorted(without_secrets(each).rstrip("/") for each in listed))
    stated = msgspec.to_builtins(provider)
    whose = [(stated["auth"] or {}).get(key) for key in _WHOSE] + sorted(map(str.lower, provider.headers)) + given_auth
    special = any(whose) or provider.tls or provider.card or provider.endpoint or any(mark in url for mark in "?@$")
    if isinstance(provider, A2AProvider) and not (special or provider.trusted_keys or len(listed) > 1):
        return url  # It holds no secret, and it is all that another command needs to carry a task on.
    which = [without_secrets(url), *map(stated.get, _WHICH_AGENT)]
    # Variables may mean another agent in another project.
    return _digest([which, whose, str(folder) if "${" in str(which) else ""])


def _digest(value: object) -> str:
    return hashlib.sha256(exact.dumps(value)).hexdigest()[:32]
