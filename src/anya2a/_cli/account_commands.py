"""The commands and flags of `keys` and `personas`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from anya2a._cli.options import Config, Db, Json

if TYPE_CHECKING:
    from anya2a._cli.accounts import Office

keys_app = typer.Typer(help="Make, list and revoke the gateway's API keys.", no_args_is_help=True)
personas_app = typer.Typer(help="Make, list, change and delete personas.", no_args_is_help=True)

PersonaId = Annotated[str, typer.Argument(metavar="ID", help="The persona's id.")]
Description = Annotated[str | None, typer.Option(metavar="TEXT", help="For its card.")]
Instructions = Annotated[str | None, typer.Option(metavar="TEXT", help="Its system prompt.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="One of the config's models.")]
Skill = Annotated[list[str] | None, typer.Option(metavar="ID[=ABOUT]", help="A skill for its card. Repeatable.")]
Tool = Annotated[list[str] | None, typer.Option(metavar="AGENT", help="An agent that it may call. Repeatable.")]


@keys_app.command("create")
def create_key(
    owner: Annotated[str, typer.Argument(metavar="OWNER", help="The account. A JWT's `sub` names the same one.")],
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="How long it lasts, as in 12h or 90d.")] = None,
    config: Config = None,
    db: Db = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    _office(config, db).create_key(owner, expires)


@keys_app.command("list")
def list_keys(json: Json = False, config: Config = None, db: Db = None) -> None:
    """List the keys' ids and owners."""
    _office(config, db).list_keys(json)


@keys_app.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="ID", help="The key's id, or the key.")],
    config: Config = None,
    db: Db = None,
) -> None:
    """Revoke a key. Running gateways refuse it within a second."""
    _office(config, db).revoke_key(key)


@personas_app.command("create")
def create_persona(
    name: Annotated[str, typer.Argument(metavar="NAME", help="For its card.")],
    owner: Annotated[str, typer.Option("--owner", metavar="OWNER", help="The account that may use it.")] = "local",
    description: Description = None,
    instructions: Instructions = None,
    model: Model = None,
    skill: Skill = None,
    tool: Tool = None,
    config: Config = None,
    db: Db = None,
) -> None:
    """Make a persona, and print its id."""
    _office(config, db).create_persona(owner, _fields(name, description, instructions, model, skill, tool))


@personas_app.command("list")
def list_personas(
    owner: Annotated[str | None, typer.Option("--owner", metavar="OWNER", help="Only this account's.")] = None,
    json: Json = False,
    config: Config = None,
    db: Db = None,
) -> None:
    """List the personas that were made at run time."""
    _office(config, db).list_personas(owner, json)


@personas_app.command()
def get(persona: PersonaId, config: Config = None, db: Db = None) -> None:
    """Print a persona as JSON."""
    _office(config, db).show_persona(persona)


@personas_app.command()
def update(
    persona: PersonaId,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="For its card.")] = None,
    description: Description = None,
    instructions: Instructions = None,
    model: Model = None,
    skill: Skill = None,
    tool: Tool = None,
    config: Config = None,
    db: Db = None,
) -> None:
    """Change the fields that are given. --skill '' and --tool '' empty those lists."""
    _office(config, db).update_persona(persona, _fields(name, description, instructions, model, skill, tool))


@personas_app.command()
def delete(persona: PersonaId, config: Config = None, db: Db = None) -> None:
    """Delete a persona. Its tasks stay in the log."""
    _office(config, db).delete_persona(persona)


def _office(config: Config, db: Db) -> "Office":
    from anya2a._cli.accounts import Office

    return Office(config, db)


def _fields(
    name: str | None, description: Description, instructions: Instructions, model: Model, skills: Skill, tools: Tool
) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": name, "description": description, "instructions": instructions, "model": model}
    if skills:
        pairs = [each.partition("=") for each in skills if each]
        fields["skills"] = [{"id": skill_id, "description": about} for skill_id, _, about in pairs]
    if tools:
        fields["tools"] = list(filter(None, tools))
    return {key: value for key, value in fields.items() if value is not None}
