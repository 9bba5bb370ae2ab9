"""The commands of `personas`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from anya2a._cli.commands import options
from anya2a._cli.commands.hub import pass_hub
from anya2a._cli.commands.keys import owner_name
from anya2a._cli.output.text import write, write_json, write_list
from anya2a._model.errors import UsageError

if TYPE_CHECKING:
    from anya2a._config.files import Config
    from anya2a._hub.agents.personas import OwnPersonas
    from anya2a._hub.hub import Hub
    from anya2a._model.stored import StoredPersona

_persona_id = click.argument("persona", metavar="ID", help="The persona's id.")
_field_flags = options.together(
    click.option("--description", metavar="TEXT", help="For its card."),
    click.option("--instructions", metavar="TEXT", help="Its system prompt."),
    click.option("--model", metavar="NAME", help="One of the config's models."),
    click.option("--skill", multiple=True, metavar="ID[=ABOUT]", help="A skill for its card. Repeatable."),
    click.option("--tool", multiple=True, metavar="AGENT", help="An agent that it may call. Repeatable."),
)


@click.group()
def personas() -> None:
    """Make, list, change and delete personas."""


@personas.command()
@click.argument("name", help="For its card.")
@click.option("--owner", type=owner_name, default="local", metavar="OWNER", help="The account that may use it.")
@_field_flags
@pass_hub(adds=True, personas=True)
async def create(hub: "Hub", owner: str, **given: Any) -> None:
    """Make a persona, and print its id."""
    write((await _personas_of(hub, owner).create(_fields(**given))).id + "\n")


@personas.command("list")
@click.option("--owner", metavar="OWNER", help="Only this account's.")
@options.json
@pass_hub()
async def list_personas(hub: "Hub", owner: str | None, json: bool) -> None:
    """List the personas that were made at run time."""
    from anya2a._hub.agents.personas import as_fields

    entries = [as_fields(each) for each in await hub.log.personas.of(owner)]
    write_list(entries, ("id", "owner", "name", "model", "description"), as_json=json, if_none="No personas.", cut=True)


@personas.command()
@_persona_id
@pass_hub()
async def get(hub: "Hub", persona: str) -> None:
    """Print a persona as JSON."""
    from anya2a._hub.agents.personas import as_fields

    write_json(as_fields(await _stored(hub, persona)))


@personas.command()
@_persona_id
@click.option("--name", metavar="TEXT", help="For its card.")
@_field_flags
@pass_hub(personas=True)
async def update(hub: "Hub", persona: str, **given: Any) -> None:
    """Change the fields that are given. --skill '' and --tool '' empty those lists."""
    stored = await _stored(hub, persona)
    await _personas_of(hub, stored.owner).change(stored, _fields(**given))


@personas.command()
@_persona_id
@pass_hub()
async def delete(hub: "Hub", persona: str) -> None:
    """Delete a persona. Its tasks stay in the log."""
    await hub.log.personas.delete((await _stored(hub, persona)).id)


@click.pass_obj
def _personas_of(config: "Config", hub: "Hub", owner: str) -> "OwnPersonas":
    from anya2a._model.access import Principal

    return hub.as_(Principal(owner, key="command line")).personas(list(config.document.models))


async def _stored(hub: "Hub", persona_id: str) -> "StoredPersona":
    from anya2a._hub.agents.personas import own_id

    if stored := await hub.log.personas.get(own_id(persona_id)):
        return stored
    raise UsageError("There is no such persona. `anya2a personas list` shows their ids.")


def _fields(skill: Sequence[str], tool: Sequence[str], **texts: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {key: text for key, text in texts.items() if text is not None}
    if skill:
        pairs = [each.partition("=") for each in skill if each]
        fields["skills"] = [{"id": skill_id, "description": about} for skill_id, _, about in pairs]
    if tool:
        fields["tools"] = list(filter(None, tool))
    return fields
