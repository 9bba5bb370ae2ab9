"""What a gateway's settings must pass, at its start and at each reload."""

import logging
from collections.abc import Mapping, Sequence

from anya2a._config.schema import AnyProvider, AnyRemote, Document, PersonaProvider, PythonProvider
from anya2a._config.server import Server
from anya2a._hub.agents.directory import Catalog
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.access import LOCAL, Access
from anya2a._model.errors import UsageError
from anya2a._model.hosts import is_loopback
from anya2a._wiring.access import access_to

logger = logging.getLogger("anya2a.checks")


def check_exposure(settings: Server, bind: str | None, insecure: bool) -> None:
    """Refuse to let other machines in by accident."""
    if insecure or settings.auth.on:
        return
    if exposed := "server.publicUrl" if settings.public_url else bind and not is_loopback(bind) and f"--host {bind}":
        raise UsageError(
            f"{exposed} would let anyone who can reach the gateway use its agents, with no authentication."
            " Set server.auth or, if something in front of it checks callers, add --insecure (insecure=True in Python)."
        )


def checked_access(
    providers: Sequence[AnyProvider], settings: Server, variables: Mapping[str, str]
) -> dict[str, Access]:
    for provider in providers:
        runs_programs = not isinstance(provider, AnyRemote | PythonProvider | PersonaProvider)
        if settings.auth.on and runs_programs and not (provider.owner or provider.shared):
            raise UsageError(
                f"{provider.name} runs programs on this machine, so with server.auth it must be in the config with an"
                ' "owner", or with "shared": true to open it to every account.'
            )
        if not settings.auth.on and provider.owner not in (None, LOCAL):
            logger.warning("%s has an owner, so no one can call it until server.auth is set.", provider.name)
    return access_to(providers, variables)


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


def default_agent(settings: Server, agents: list[Hosted | Catalog]) -> str | None:
    agent_ids = [each.id for each in agents if isinstance(each, Hosted)]
    default = settings.default or (agent_ids[0] if len(agent_ids) == len(agents) == 1 else None)
    if default and len(agent_ids) == len(agents):  # Otherwise it may be one that a provider has yet to list.
        if len(found := ids.matches(default, agent_ids)) > 1:
            raise UsageError(f"server.default: {default!r} could mean {' or '.join(found)}. Give the whole id.")
        if not found:
            known = f"The agents are: {', '.join(map(ids.short, agent_ids))}." if agent_ids else "There are none."
            raise UsageError(f"server.default: There is no agent {default!r} among the providers. {known}")
    return default
