"""From a config to a gateway, and the checks that it must pass first."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence

from anya2a._config.agents import host, host_function
from anya2a._config.directory import access_to
from anya2a._config.files import ConfigSource, database_path, load_config, no_config
from anya2a._config.schema import AnyProvider, AnyRemote, Document, PersonaProvider, PythonProvider
from anya2a._config.server import Server
from anya2a._config.words import provider_for
from anya2a._gateway import Gateway
from anya2a._hub.directory import Access, Catalog
from anya2a._hub.run import Hosted
from anya2a._hub.tasks import LOCAL
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_loopback

logger = logging.getLogger("anya2a.checks")


def create_app(
    agents: Mapping[str, str | Callable[..., object]] | None = None,
    *,
    config: ConfigSource = None,
    db: str | os.PathLike[str] | None = None,
    insecure: bool = False,
) -> Gateway:
    """The gateway as an ASGI app.

    `agents` maps names to functions, or to anything that `anya2a serve` takes. Without it, the config's
    providers are served. `config` is a path or a dict, and is looked for as the CLI does when it is not given.
    """
    settings = load_config(config)
    document = settings.document
    named = [provider_for(f"{name}={what}") for name, what in (agents or {}).items() if isinstance(what, str)]
    providers = document.providers if agents is None else named
    hosted = [host(provider, settings if agents is None else no_config()) for provider in providers]
    hosted += [host_function(name, what) for name, what in (agents or {}).items() if not isinstance(what, str)]
    check_exposure(document.server, None, insecure)
    check_agents(hosted, document, all_needed=agents is not None)
    return Gateway(hosted, settings, database_path(db), checked_access(providers, document.server))


def check_exposure(settings: Server, bind: str | None, insecure: bool) -> None:
    """Refuse to let other machines in by accident."""
    if insecure or settings.auth.on:
        return
    if exposed := "server.publicUrl" if settings.public_url else bind and not is_loopback(bind) and f"--host {bind}":
        raise UsageError(
            f"{exposed} would let anyone who can reach the gateway use its agents, with no authentication."
            " Set server.auth or, if something in front of it checks callers, add --insecure (insecure=True in Python)."
        )


def checked_access(providers: Sequence[AnyProvider], settings: Server) -> dict[str, Access]:
    for provider in providers:
        runs_programs = not isinstance(provider, AnyRemote | PythonProvider | PersonaProvider)
        if settings.auth.on and runs_programs and not (provider.owner or provider.shared):
            raise UsageError(
                f"{provider.name} runs programs on this machine, so with server.auth it must be in the config with an"
                ' "owner", or with "shared": true to open it to every account.'
            )
        if not settings.auth.on and provider.owner not in (None, LOCAL):
            logger.warning("%s has an owner, so no one can call it until server.auth is set.", provider.name)
    return access_to(providers)


def check_agents(agents: list[Hosted | Catalog], document: Document, *, all_needed: bool) -> None:
    """One provider that is set up wrongly does not stop the others, unless it was asked for by name."""
    if not agents and not document.models:
        raise UsageError(
            "There is no agent to serve. Name one, as in `anya2a serve mymodule:agent`, or write agents.json."
        )
    if len({each.id if isinstance(each, Hosted) else each.name for each in agents}) < len(agents):
        raise UsageError("Two agents have the same name. Give each its own with NAME=WHAT.")
    errors = []
    for hosted in agents:
        try:
            if isinstance(hosted, Hosted):
                hosted.agent.prepare()
        except UsageError as error:
            errors.append(error)
    if errors and (all_needed or len(errors) == len(agents)):
        raise errors[0]
    for each in errors:
        logger.warning("%s", each)
