"""The commands of `keys` and `personas`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anya2a._cli.commands import options

if TYPE_CHECKING:
    from anya2a._cli.accounts import Office

_persona_id = click.argument("persona", metavar="ID", help="The persona's id.")
_description = click.option("--description", metavar="TEXT", help="For its card.")
_instructions = click.option("--instructions", metavar="TEXT", help="Its system prompt.")
_model = click.option("--model", metavar="NAME", help="One of the config's models.")
_skill = click.option("--skill", multiple=True, metavar="ID[=ABOUT]", help="A skill for its card. Repeatable.")
_tool = click.option("--tool", multiple=True, metavar="AGENT", help="An agent that it may call. Repeatable.")


@click.group()
def keys() -> None:
    """Make, list and revoke the gateway's API keys."""


@keys.command("create")
@click.argument("owner", help="The account. A JWT's `sub` names the same one.")
@click.option("--expires", metavar="TIME", help="How long it lasts, as in 12h or 90d.")
@options.config
@options.db
def create_key(owner: str, expires: str | None, config: Path | None, db: str | None) -> None:
    """Print a new key. It cannot be shown again."""
    _office(config, db).create_key(owner, expires)


@keys.command("list")
@options.json
@options.config
@options.db
def list_keys(json: bool, config: Path | None, db: str | None) -> None:
    """List the keys' ids and owners."""
    _office(config, db).list_keys(json)


@keys.command()
@click.argument("key", metavar="ID", help="The key's id, or the key.")
@options.config
@options.db
def revoke(key: str, config: Path | None, db: str | None) -> None:
    """Revoke a key. Running gateways refuse it within a second."""
    _office(config, db).revoke_key(key)


@click.group()
def personas() -> None:
    """Make, list, change and delete personas."""


@personas.command("create")
@click.argument("name", help="For its card.")
@click.option("--owner", default="local", metavar="OWNER", help="The account that may use it.")
@_description
@_instructions
@_model
@_skill
@_tool
@options.config
@options.db
def create_persona(owner: str, config: Path | None, db: str | None, **given: Any) -> None:
    """Make a persona, and print its id."""
    _office(config, db).create_persona(owner, _fields(**given))


@personas.command("list")
@click.option("--owner", metavar="OWNER", help="Only this account's.")
@options.json
@options.config
@options.db
def list_personas(owner: str | None, json: bool, config: Path | None, db: str | None) -> None:
    """List the personas that were made at run time."""
    _office(config, db).list_personas(owner, json)


@personas.command()
@_persona_id
@options.config
@options.db
def get(persona: str, config: Path | None, db: str | None) -> None:
    """Print a persona as JSON."""
    _office(config, db).show_persona(persona)


@personas.command()
@_persona_id
@click.option("--name", metavar="TEXT", help="For its card.")
@_description
@_instructions
@_model
@_skill
@_tool
@options.config
@options.db
def update(persona: str, config: Path | None, db: str | None, **given: Any) -> None:
    """Change the fields that are given. --skill '' and --tool '' empty those lists."""
    _office(config, db).update_persona(persona, _fields(**given))


@personas.command()
@_persona_id
@options.config
@options.db
def delete(persona: str, config: Path | None, db: str | None) -> None:
    """Delete a persona. Its tasks stay in the log."""
    _office(config, db).delete_persona(persona)


def _office(config: Path | None, db: str | None) -> "Office":
    from anya2a._cli.accounts import Office

    return Office(config, db)


def _fields(skill: Sequence[str], tool: Sequence[str], **texts: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {key: text for key, text in texts.items() if text is not None}
    if skill:
        pairs = [each.partition("=") for each in skill if each]
        fields["skills"] = [{"id": skill_id, "description": about} for skill_id, _, about in pairs]
    if tool:
        fields["tools"] = list(filter(None, tool))
    return fields
