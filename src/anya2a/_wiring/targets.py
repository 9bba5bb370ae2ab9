"""From what a user names to one agent: for `connect`, and for a turn that calls one which its hub does not serve."""

from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import Any, NamedTuple

from anya2a._backends.function.targets import Servable, name_for
from anya2a._config.files import Config, no_config
from anya2a._config.schema import A2AProvider, AnyRemote
from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids, origin
from anya2a._model.access import MACHINE_USER, STRANGER, Access
from anya2a._model.errors import UsageError
from anya2a._wiring.agents import function_source, source_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.words import remote_at

#: A URL, an AgentCore ARN, an id from the config, one provider as the config would have it, a function,
#: or a framework's agent.
Target = str | Mapping[str, Any] | Servable

#: The URLs that `anya2a.testing` has put in place of agents.
STAND_INS: dict[str, str] = {}

_NOT_OF_THE_AGENT = ("deadline", "db", "config")
_FIT_FOR_A_STAND_IN = ("allow_skills", "block_skills", "headers", "timeout", "retry", "max_reply")


class WithSettings(NamedTuple):
    agent: Target
    settings: Mapping[str, Any]


async def child_agent(config: Callable[[], Config] | None, target: Any) -> tuple[Hosted, Access]:
    """`config` gives the one that names are looked up in, unless the target has its own."""
    agent, settings = target if isinstance(target, WithSettings) else (target, {})
    named = isinstance(agent, str) and not (settings.get("config") or remote_at(agent))
    return await find(agent, settings, config=config() if config and named else None, shares_ids=False)


def stand_in_for(agent: Target) -> str | None:
    return STAND_INS.get(agent.rstrip("/")) if isinstance(agent, str) else None


def label_of(agent: Target) -> str:
    if isinstance(agent, Mapping):
        keys = ("name", "type", "baseUrl", "arn", "resource", "space", "agent")
        return " ".join(label_of(agent[key]) for key in keys if isinstance(agent.get(key), str))
    if not isinstance(agent, str):
        return name_for(agent)
    return remote.name if (remote := remote_at(agent)) else ids.short(agent)


def resolve(name: str, known: list[str]) -> str:
    """Code that runs for a caller may pass an error on, so that one names no other agent."""
    if (principal := origin.current().principal) is STRANGER:
        raise UsageError(
            "This thread runs for no known caller, so it may use no agent. Start it with asyncio.to_thread."
        )
    if principal != MACHINE_USER:
        raise UsageError(f"There is no agent {name!r} that this caller may use.")
    return ids.resolve(name, known)


async def find(
    agent: Target,
    settings: Mapping[str, Any],
    *,
    blocking: bool = False,
    config: Config | None = None,
    shares_ids: bool = True,
) -> tuple[Hosted, Access]:
    overrides = {k: v for k, v in settings.items() if k not in _NOT_OF_THE_AGENT and v is not None and v is not False}
    if url := stand_in_for(agent):
        # Under the name of the agent that it stands in for, so that a log outlives it.
        name = label_of(agent).replace("/", ".")
        kept = {key: value for key, value in overrides.items() if key in _FIT_FOR_A_STAND_IN}
        [stand_in] = source_of(A2AProvider(name=name, base_url=url), no_config(), kept, shares_ids=True).agents.values()
        stand_in.definition = stand_in.project = f"stand-in for {name}"
        return stand_in, Access()
    if not isinstance(agent, str | Mapping):
        if overrides:
            raise UsageError(f"{min(overrides)} applies to remote agents, and {label_of(agent)} is not one.")
        [own] = function_source(label_of(agent), agent).agents.values()
        return own, Access()
    if isinstance(agent, Mapping):
        config = load_config({"providers": [{"name": agent.get("type"), **agent}]})
    elif remote := remote_at(agent):
        config = no_config([remote])
    elif config is None:
        config = load_config(settings.get("config"))
    providers = {provider.name: provider for provider in config.document.providers}
    given = {**overrides, "blocking": blocking}
    directory = Directory(source_of(each, config, given, shares_ids=shares_ids) for each in providers.values())
    if isinstance(agent, str) and config.source:
        async with aclosing(directory):  # No agent is built yet, so this only ends the listings.
            found = await directory.find(agent, MACHINE_USER)
        # With nothing to choose from, the fault is not in the name.
        if not found and not directory.ids() and directory.errors():
            raise next(iter(directory.errors().values()))
        agent_id = found[0] if len(found) == 1 else resolve(agent, directory.ids())
    elif isinstance(agent, str) and not remote_at(agent):
        agent_id = resolve(agent, [])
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
