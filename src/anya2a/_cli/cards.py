"""`card` and `agents`."""

import asyncio
import logging
from pathlib import Path

import msgspec

from anya2a._cli.output.text import one_line, warn, write, write_json, write_table
from anya2a._client.discovery.cards import given_card
from anya2a._config.files import Config
from anya2a._hub.agents.directory import Directory
from anya2a._hub.agents.hosted import Hosted
from anya2a._model import ids
from anya2a._model.card import Card
from anya2a._model.errors import Error
from anya2a._model.terminal import safe
from anya2a._wire.cards.writer import write_card
from anya2a._wiring.agents import sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.connect import Settings, find_agent
from anya2a._wiring.words import remote_at


def show(agent: str, settings: Settings, as_json: bool) -> None:
    logging.getLogger("anya2a.cards").setLevel(logging.ERROR)  # The flaws are listed below.
    is_file = not remote_at(agent) and (agent.lower().endswith(".json") or Path(agent).is_file())
    card = given_card(agent) if is_file else asyncio.run(_fetch(agent, settings))
    if as_json:
        write_json(write_card(card, "1.0"))
    else:
        write(safe("\n".join(card_lines(card))) + "\n")
    for flaw in card.flaws:
        warn(f"warning: {one_line(flaw.problem)}")


def list_agents(config: Path | None, as_json: bool) -> None:
    logging.getLogger("anya2a.cards").setLevel(logging.ERROR)
    agents = asyncio.run(_describe_all(load_config(config)))
    if as_json:
        write_json(agents)
    elif agents:
        write_table(("ID", "TYPE", "STATUS", "DESCRIPTION"), [_row(agent) for agent in agents])
    else:
        warn("No agents are configured. Write agents.json in this folder, or name one with --config.")


async def _fetch(agent: str, settings: Settings) -> Card:
    backend = await find_agent(agent, settings)
    try:
        return await backend.card()
    finally:
        await backend.close()


async def _describe_all(config: Config) -> list[dict[str, object]]:
    types = {provider.name: msgspec.to_builtins(provider)["type"] for provider in config.document.providers}
    directory = Directory(sources_of(config))

    async def describe(hosted: Hosted) -> dict[str, object]:
        entry: dict[str, object] = {"id": hosted.id, "type": types[hosted.id.partition("/")[0]]}
        try:
            card = await hosted.agent().card()
        except Error as error:
            return entry | {"error": error.message}
        return entry | {"name": card.name, "description": card.description, "skills": [s.id for s in card.skills]}

    try:
        await directory.refresh()
        agents = await asyncio.gather(*map(describe, filter(None, map(directory.get, directory.ids()))))
    finally:
        await directory.aclose()
    return agents + [{"id": name, "type": types[name], "error": e.message} for name, e in directory.errors().items()]


def _row(agent: dict[str, object]) -> tuple[str, ...]:
    about = str(agent["error"]) if "error" in agent else one_line(str(agent["description"]), 80)
    return ids.short(str(agent["id"])), str(agent["type"]), "error" if "error" in agent else "ok", about


def card_lines(card: Card) -> list[str]:
    offers = {
        "streaming": card.streaming,
        "push notifications": card.push_notifications,
        "extended card": card.extended_card,
    }
    facts = {
        "Provider": [card.organization] if card.organization else [],
        "Interfaces": [
            f"{each.binding} {each.version or '(version not stated)'}  {each.url}" for each in card.interfaces
        ],
        "Offers": [", ".join(name for name, offered in offers.items() if offered) or "plain calls only"],
        "Takes": [", ".join(card.input_modes)],
        "Gives": [", ".join(card.output_modes)],
        "Auth": [f"{name} ({scheme.kind})" for name, scheme in (card.security_schemes or {}).items()],
        "Extensions": [each.uri + (" (required)" if each.required else "") for each in card.extensions],
        "Skills": [f"{skill.id}: {skill.description or skill.name}" for skill in card.skills],
    }
    lines = [one_line(f"{card.name} {card.version}"), card.description, ""]
    for label, values in facts.items():
        lines += [f"{label if index == 0 else '':<12}{one_line(value)}" for index, value in enumerate(values)]
    return lines
