"""`create_app`: from what a program names to a gateway."""

import os
from collections.abc import Callable, Mapping

from anya2a._config.files import ConfigSource, database_path, load_config, no_config
from anya2a._model import origin
from anya2a._wiring.agents import host, host_function
from anya2a._wiring.checks import check_agents, check_exposure, checked_access
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.words import provider_for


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
    origin.mark_as_program()
    settings = load_config(config)
    document = settings.document
    named = [provider_for(f"{name}={what}") for name, what in (agents or {}).items() if isinstance(what, str)]
    providers = document.providers if agents is None else named
    hosted = [host(provider, settings if agents is None else no_config(env=settings.env)) for provider in providers]
    hosted += [host_function(name, what) for name, what in (agents or {}).items() if not isinstance(what, str)]
    check_exposure(document.server, None, insecure)
    check_agents(hosted, document, all_needed=agents is not None)
    variables = settings.env.variables()
    return Gateway(
        hosted,
        settings,
        database_path(db, variables),
        checked_access(providers, document.server, variables),
        whole=agents is None,
    )
