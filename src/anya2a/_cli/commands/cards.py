"""`card`, `agents` and `tools`: what agents' cards say."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import click

import anya2a
from anya2a._cli.commands import options
from anya2a._cli.output.text import mute, one_line, warn, write_json, write_lines, write_list

if TYPE_CHECKING:
    from anya2a._wiring.connect import Settings


@click.command()
@click.argument("agent", metavar="AGENT|FILE", help="A URL, an id from the config, or a card's file.")
@click.option("--json", is_flag=True, help="Print the card in the 1.0 shape.")
@options.headers
@options.timeout
@options.allow_http
@options.config_only
def card(agent: str, json: bool, **settings: Unpack["Settings"]) -> None:
    """Show an agent's card."""
    import asyncio

    from anya2a._cli.output.report import card_lines
    from anya2a._client.discovery.cards import given_card
    from anya2a._wire.cards.writer import write_card
    from anya2a._wiring.connect import find_agent
    from anya2a._wiring.words import remote_at

    async def fetch() -> anya2a.Card:
        backend = await find_agent(agent, settings)
        try:
            return await backend.card()
        finally:
            await backend.close()

    mute("cards")
    is_file = not remote_at(agent) and (agent.lower().endswith(".json") or Path(agent).is_file())
    found = given_card(agent) if is_file else asyncio.run(fetch())
    if json:
        write_json(write_card(found, "1.0"))
    else:
        write_lines(card_lines(found))
    for flaw in found.flaws:
        warn(f"warning: {one_line(flaw.problem)}")


@click.command()
@options.json
@options.config_only
def agents(json: bool, config: Path | None) -> None:
    """List the configured agents, and whether each gives its card."""
    import asyncio

    import msgspec

    from anya2a._hub.agents.hosted import Hosted
    from anya2a._model import ids
    from anya2a._wiring.agents import listed_agents
    from anya2a._wiring.backends import load_config

    def entry(agent_id: str, found: anya2a.Card | anya2a.Error) -> dict[str, Any]:
        which = {"id": agent_id if json else ids.short(agent_id), "type": types[agent_id.partition("/")[0]]}
        if isinstance(found, anya2a.Error):
            return which | ({"error": found.message} if json else {"status": "error", "description": found.message})
        about = {"name": found.name, "description": found.description, "skills": [each.id for each in found.skills]}
        return which | (about if json else {"status": "ok", "description": one_line(found.description, 80)})

    async def describe(hosted: Hosted) -> dict[str, Any]:
        try:
            return entry(hosted.id, await hosted.agent().card())
        except anya2a.Error as error:
            return entry(hosted.id, error)

    async def describe_all() -> list[dict[str, Any]]:
        async with listed_agents(loaded) as directory:
            listed = await asyncio.gather(*map(describe, filter(None, map(directory.get, directory.ids()))))
        return listed + [entry(name, error) for name, error in directory.errors().items()]

    mute("cards")
    loaded = load_config(config)
    types = {provider.name: msgspec.to_builtins(provider)["type"] for provider in loaded.document.providers}
    advice = "No agents are configured. Write agents.json in this folder, or name one with --config."
    write_list(asyncio.run(describe_all()), ("id", "type", "status", "description"), as_json=json, if_none=advice)


@click.command()
@click.argument("agent", nargs=-1, help="None means all that are configured.")
@click.option("--format", default="openai", metavar="F", help="openai, anthropic or gemini.")
@options.allow_http
@options.config_only
def tools(agent: tuple[str, ...], format: str, **settings: Any) -> None:
    """Print each skill as a tool definition for a model's API."""
    import asyncio
    import tempfile

    from anya2a._tools.skills import checked_format

    async def describe(db: Path) -> None:
        async with anya2a.Toolset(*agent, db=db, **settings) as toolset:
            write_json(toolset.definitions(format))

    checked_format(format)
    # A scratch log, so that looking at cards takes over no one's tasks.
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        asyncio.run(describe(Path(folder) / "tools.db"))
