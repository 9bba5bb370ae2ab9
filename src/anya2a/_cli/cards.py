"""`card` and `agents`."""

import asyncio
import logging
from pathlib import Path

import msgspec

from anya2a._cli.text import one_line, safe, warn, write, write_json, write_table
from anya2a._config.agents import host
from anya2a._config.files import load_config
from anya2a._connect import Settings, hosted_agent
from anya2a._hub.run import Hosted
from anya2a._model import ids
from anya2a._model.card import Card
from anya2a._model.errors import BadReply, Error, UsageError
from anya2a._model.hosts import is_url
from anya2a._model.limits import MAX_CARD, MIB
from anya2a._wire.card_reader import read_card
from anya2a._wire.card_writer import write_card


def show(agent: str, settings: Settings, as_json: bool) -> None:
    logging.getLogger("anya2a.cards").setLevel(logging.ERROR)  # The flaws are listed below.
    is_file = not is_url(agent) and (agent.lower().endswith(".json") or Path(agent).is_file())
    card = _read(Path(agent)) if is_file else asyncio.run(_fetch(hosted_agent(agent, settings)))
    if as_json:
        write_json(write_card(card, "1.0"))
    else:
        write(safe("\n".join(_lines(card))) + "\n")
    for flaw in card.flaws:
        warn(f"warning: {flaw}")


def list_agents(config: Path | None, as_json: bool) -> None:
    logging.getLogger("anya2a.cards").setLevel(logging.ERROR)
    settings = load_config(config)
    providers = settings.document.providers

    async def describe(provider_type: str, hosted: Hosted) -> dict[str, object]:
        entry: dict[str, object] = {"id": hosted.id, "type": provider_type}
        try:
            card = await _fetch(hosted)
        except Error as error:
            return entry | {"error": error.message}
        return entry | {"name": card.name, "description": card.description, "skills": [s.id for s in card.skills]}

    async def describe_all() -> list[dict[str, object]]:
        return await asyncio.gather(*(describe(msgspec.to_builtins(p)["type"], host(p, settings)) for p in providers))

    agents = asyncio.run(describe_all())
    if as_json:
        write_json(agents)
    elif agents:
        write_table(("ID", "TYPE", "STATUS", "DESCRIPTION"), [_row(agent) for agent in agents])
    else:
        warn("No agents are configured. Write agents.json in this folder, or name one with --config.")


def _row(agent: dict[str, object]) -> tuple[str, ...]:
    about = str(agent["error"]) if "error" in agent else one_line(str(agent["description"]), 80)
    return ids.short(str(agent["id"])), str(agent["type"]), "error" if "error" in agent else "ok", about


async def _fetch(hosted: Hosted) -> Card:
    try:
        return await hosted.agent.card()
    finally:
        await hosted.agent.close()


def _read(path: Path) -> Card:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CARD + 1)
        if len(raw) > MAX_CARD:
            raise UsageError(f"{path} is over the limit of {MAX_CARD // MIB} MiB for a card.")
        return read_card(raw)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except BadReply as error:
        raise UsageError(f"{path}: {error.message}") from None


def _lines(card: Card) -> list[str]:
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
