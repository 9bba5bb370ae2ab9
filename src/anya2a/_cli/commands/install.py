"""`install`: register the MCP bridge in a client's settings, or an agent with Gemini CLI."""

from functools import partial
from pathlib import Path

import click

from anya2a._cli.commands import options
from anya2a._cli.output.text import warn, write
from anya2a._model.errors import UsageError


@click.command()
@click.argument("client", help="claude, claude-desktop, gemini, opencode, codex, cursor or vscode.")
@click.option("--scope", default="user", metavar="user|project", help="Whose settings to change.")
@click.option("--agent", metavar="ID|URL", help="For gemini: add this agent of the gateway, not the bridge.")
@click.option("--print", "print_only", is_flag=True, help="Print the entry, and change nothing.")
@click.option("--skills", is_flag=True, help="Have the bridge also offer one tool per skill.")
@options.config_and_db
def install(
    client: str, scope: str, agent: str | None, print_only: bool, skills: bool, config: Path | None, db: str | None
) -> None:
    """Register the MCP bridge in a client's settings."""
    from anya2a._cli.install import clients, command, file, formats, gemini

    # Before the config is loaded, since its .env sets variables that the client never sees.
    chosen, path = clients.choose(client, scope)
    if agent is None:
        what, entry = "the MCP server anya2a", chosen.entry(command.bridge_command(skills, config, db))
        change = partial(formats.edit, path.suffix, keys=(chosen.table, "anya2a"), entry=entry)
    elif client.lower() == "gemini" and not skills:
        name, card_url = gemini.locate(agent, config)
        what, path = f"the agent {name}", path.parent / "agents" / f"{name}.md"
        change = partial(gemini.agent_file, name=name, card_url=card_url)
    else:
        raise UsageError("--agent goes only with gemini, and not with --skills. Other clients use the bridge.")
    try:
        if print_only:
            warn(f"Add this to {path}:")
            write(change(""))
        elif file.rewrite(path, change):
            first = "" if agent is None else " once the gateway is up"
            write(f"Wrote {what} to {path}. Restart {chosen.title}{first} to use it.\n")
        else:
            write(f"{path} already has {what}. Nothing was changed.\n")
    except formats.CannotEdit as error:
        advice = "It is left as it was. Use --print, and add the entry by hand."
        raise UsageError(f"Cannot change {path}: {error}. {advice}") from error
