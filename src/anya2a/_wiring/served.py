"""What a gateway serves: its flags and a config, checked and made into agents, at the start and at each reload."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from anya2a._config.environment import expand
from anya2a._config.files import Config, no_config
from anya2a._config.schema import AnyRemote, Document, ModelSettings, PersonaProvider
from anya2a._config.server import Server
from anya2a._hub.agents.sources import Catalog, Source
from anya2a._model import ids
from anya2a._model.access import GROUP, LOCAL
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_loopback
from anya2a._model.settings import Provider
from anya2a._wiring.agents import source_of
from anya2a._wiring.words import provider_for

logger = logging.getLogger("anya2a.checks")


class Flags(Struct, frozen=True, kw_only=True):
    #: Agents as they are named on the command line. With None, the config's are served.
    what: list[str] | None = None
    #: The address of a gateway that has its process to itself.
    bind: str | None = None
    insecure: bool = False
    allow_http: bool = False
    config: Path | None = None
    db: str | os.PathLike[str] | None = None
    json_logs: bool = False


class Served:
    """Raises UsageError if the config cannot be served. Of what was served `before`, it keeps all that is unchanged."""

    def __init__(
        self, flags: Flags, config: Config, before: "Served | None" = None, functions: Sequence[Source] = ()
    ) -> None:
        stated = document = config.document
        check_exposure(stated.server, flags)
        if before:
            server = replace(before.config.document.server, default=stated.server.default)
            document = replace(stated, server=server, mcp=before.config.document.mcp)
        providers = document.providers if flags.what is None else list(map(provider_for, flags.what))
        if flags.allow_http:
            providers = [replace(each, allow_http=True) if isinstance(each, AnyRemote) else each for each in providers]
        self.flags = flags
        self.config: Config = replace(config, document=document)
        variables = config.env.variables()
        #: What each model and each provider says, by which a reload tells whether it has changed.
        self.models = {name: _meaning(model, variables) for name, model in document.models.items()}
        self.by_meaning: dict[str, Source] = {}
        self.sources = [*functions, *(self._source(each, variables, before) for each in providers)]
        _check_sources(self.sources, document, all_needed=flags.what is not None)
        self.default = self._default()
        if before and (stuck := ", ".join(_differences(document, stated))):
            logger.warning("A change to %s needs a restart, and has not been applied.", stuck)

    def _source(self, provider: Provider, variables: Mapping[str, str], before: "Served | None") -> Source:
        _check_owner(provider, self.config.document.server, variables)
        meaning = [_meaning(provider, variables), str(self.config.folder)]
        if isinstance(provider, PersonaProvider):
            own = isinstance(provider.model, ModelSettings) and _meaning(provider.model, variables)
            meaning.append(own or self.models[str(provider.model or next(iter(self.models)))])
        if not (source := before and before.by_meaning.get(repr(meaning))):
            config = self.config if self.flags.what is None else no_config(env=self.config.env)
            source = source_of(provider, config, own_process=self.flags.bind is not None)
            for hosted in source.agents.values() if before else ():
                hosted.agent()  # A slip must not put an agent that cannot run in place of one that can.
        self.by_meaning[repr(meaning)] = source
        return source

    def _default(self) -> str | None:
        default = self.config.document.server.default
        agent_ids = [each for source in self.sources for each in source.listed]
        found = ids.matches(default or "", agent_ids)
        if any(isinstance(each, Catalog) for each in self.sources):
            return default  # It may be one that a provider has yet to list.
        if len(found) > 1:
            raise UsageError(f"server.default: {default!r} could mean {' or '.join(found)}. Give the whole id.")
        # With agents named on the command line, it names one of the config's, which are not being served.
        if default and not found and not (self.flags.what and self.flags.bind):
            known = f"The agents are: {', '.join(map(ids.short, agent_ids))}." if agent_ids else "There are none."
            raise UsageError(f"server.default: There is no agent {default!r} among the providers. {known}")
        return default if found else agent_ids[0] if len(agent_ids) == 1 else None


def check_exposure(settings: Server, flags: Flags) -> None:
    """Refuse to let other machines in by accident."""
    bind = flags.bind and not is_loopback(flags.bind) and f"--host {flags.bind}"
    if (exposed := "server.publicUrl" if settings.public_url else bind) and not (flags.insecure or settings.auth.on):
        raise UsageError(
            f"{exposed} would let anyone who can reach the gateway use its agents, with no authentication."
            " Set server.auth or, if something in front of it checks callers, add --insecure (insecure=True in Python)."
        )


def _check_owner(provider: Provider, settings: Server, variables: Mapping[str, str]) -> None:
    if (
        settings.auth.on
        and provider.runs_programs
        and not (provider.owner or provider.shared or provider.allow is not None)
    ):
        raise UsageError(
            f"{provider.name} runs programs on this machine, so with server.auth it must be in the config with an"
            ' "allow" list or an "owner", or with "shared": true to open it to every account.'
        )
    if expand(provider.owner, variables) not in (None, LOCAL) and not settings.auth.on:
        logger.warning("%s has an owner, so no one can call it until server.auth is set.", provider.name)
    if provider.allow is not None and LOCAL not in provider.allow and not settings.auth.on:
        logger.warning("%s has an allow list, so no one can call it until server.auth is set.", provider.name)
    has_groups = settings.auth.api_keys or any(each.groups_claim for each in settings.auth.issuers())
    if settings.auth.on and not has_groups and any(name.startswith(GROUP) for name in provider.allow or ()):
        logger.warning("%s allows a group, but no caller has one until server.auth.jwt has groupsClaim.", provider.name)


def _check_sources(sources: list[Source], document: Document[Provider], *, all_needed: bool) -> None:
    """One provider that is set up wrongly does not stop the others, unless it was asked for by name."""
    if not sources and not document.models:
        raise UsageError(
            "There is no agent to serve. Name one, as in `anya2a serve mymodule:agent`, or write agents.json."
        )
    if len({each.provider for each in sources}) < len(sources):
        raise UsageError("Two agents have the same name. Give each its own with NAME=WHAT.")
    errors = []
    for hosted in [each for source in sources for each in source.agents.values()]:
        try:
            hosted.agent()
        except UsageError as error:
            errors.append(error)
    if errors and (all_needed or len(errors) == len(sources)):
        raise errors[0]
    for each in errors:
        logger.warning("%s", each)


def _meaning(section: Provider | ModelSettings, variables: Mapping[str, str]) -> object:
    """What it says now, with its variables. A model reads its key only once, so that counts too."""
    stated = msgspec.to_builtins(section)
    with suppress(UsageError):
        stated = expand(stated, variables)
    return stated, variables.get(stated.get("envVar") or "")


def _differences(in_force: Document[Provider], stated: Document[Provider]) -> Iterator[str]:
    for name in ("server", "mcp"):
        old, new = (msgspec.to_builtins(getattr(each, name)) for each in (in_force, stated))
        yield from (f"{name}.{key}" for key in old if old[key] != new[key])
