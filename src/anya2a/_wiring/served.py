"""What `serve` serves: its flags and a config, checked and made into agents, at the start and at each reload."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from anya2a._config.environment import expand
from anya2a._config.files import Config, database_path, no_config
from anya2a._config.schema import AnyProvider, AnyRemote, Document, ModelSettings, PersonaProvider
from anya2a._config.server import is_host
from anya2a._hub.agents.directory import Catalog
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.access import Access
from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._wiring.agents import host
from anya2a._wiring.checks import check_agents, check_exposure, checked_access, default_agent
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.words import provider_for

logger = logging.getLogger("anya2a.checks")


class Flags(Struct, frozen=True):
    what: list[str]
    bind: str
    insecure: bool
    allow_http: bool
    config: Path | None
    db: str | None
    json_logs: bool


class Lineup:
    """Raises UsageError if the config cannot be served. Of what was served `before`, it keeps all that is unchanged."""

    def __init__(self, flags: Flags, config: Config, before: "Lineup | None" = None) -> None:
        check_exposure(config.document.server, flags.bind, flags.insecure)
        document = _in_force(before.config.document, config.document) if before else config.document
        providers = [provider_for(each) for each in flags.what] or document.providers
        if flags.allow_http:
            providers = [replace(each, allow_http=True) if isinstance(each, AnyRemote) else each for each in providers]
        named = [f"{each.name}/{ids.DEFAULT}" for each in providers]
        if flags.what and not ids.matches(document.server.default or "", named):
            # It names one of the config's agents, which are not being served.
            document = replace(document, server=replace(document.server, default=None))
        self.flags = flags
        self.config: Config = replace(config, document=document)
        self._variables = config.env.variables()
        self._models = [(name, _meaning(model, self._variables)) for name, model in document.models.items()]
        self._meanings = {each.name: self._meaning_of(each) for each in providers}
        self._same_models: bool = before is not None and before._models == self._models
        self.access: dict[str, Access] = checked_access(providers, document.server, self._variables)
        self._by_name: dict[str, Hosted | Catalog] = {}
        self.agents = [self._agent(each, before) for each in providers]
        check_agents(self.agents, document, all_needed=bool(flags.what))
        default_agent(document.server, self.agents)
        if before and (stuck := ", ".join(_differences(document, config.document))):
            logger.warning("A change to %s needs a restart, and has not been applied.", stuck)

    def gateway(self) -> Gateway:
        config, server = self.config, self.config.document.server
        if self.flags.bind not in WILDCARD_HOSTS and is_host(self.flags.bind):
            server = replace(server, allowed_hosts=[*server.allowed_hosts, self.flags.bind])
        config = replace(config, document=replace(config.document, server=server))
        return Gateway(self.agents, config, database_path(self.flags.db), self.access, whole=not self.flags.what)

    async def apply(self, gateway: Gateway) -> None:
        await gateway._reload(self.agents, self.config, self.access, same_models=self._same_models)

    def _meaning_of(self, provider: AnyProvider) -> object:
        meaning = [_meaning(provider, self._variables), self.config.folder]
        if isinstance(provider, PersonaProvider):
            own = isinstance(provider.model, ModelSettings) and _meaning(provider.model, self._variables)
            meaning.append(own or dict(self._models)[str(provider.model or self._models[0][0])])
        return meaning

    def _agent(self, provider: AnyProvider, before: "Lineup | None") -> Hosted | Catalog:
        name = provider.name
        if before and before._meanings.get(name) == self._meanings[name]:
            agent = before._by_name[name]
        else:
            agent = host(provider, no_config() if self.flags.what else self.config, apart=True)
            if before and isinstance(agent, Hosted):
                agent.agent.prepare()  # A slip must not put an agent that cannot run in place of one that can.
        self._by_name[name] = agent
        return agent


def _meaning(section: AnyProvider | ModelSettings, variables: Mapping[str, str]) -> object:
    """What it says now, with its variables. A model reads its key only once, so that counts too."""
    stated = msgspec.to_builtins(section)
    with suppress(UsageError):
        stated = expand(stated, variables)
    return stated, variables.get(stated.get("envVar") or "")


def _in_force(old: Document, new: Document) -> Document:
    return replace(new, server=replace(old.server, default=new.server.default), mcp=old.mcp)


def _differences(in_force: Document, stated: Document) -> Iterator[str]:
    for name in ("server", "mcp"):
        old, new = (msgspec.to_builtins(getattr(each, name)) for each in (in_force, stated))
        yield from (f"{name}.{key}" for key in old if old[key] != new[key] and key != "default")
