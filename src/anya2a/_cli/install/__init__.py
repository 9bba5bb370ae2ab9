"""`anya2a install`: register the MCP bridge in a client's settings, or an agent with Gemini CLI."""

from functools import partial
from pathlib import Path

from anya2a._cli.install.agent import agent_file, locate
from anya2a._cli.install.clients import choose
from anya2a._cli.install.command import bridge_command
from anya2a._cli.install.file import rewrite
from anya2a._cli.install.formats import CannotEdit, edit
from anya2a._cli.output.text import warn, write
from anya2a._model.errors import UsageError

SERVER_NAME = "anya2a"


def run(
    client: str, scope: str, agent: str | None, print_only: bool, skills: bool, config: Path | None, db: str | None
) -> None:
    # Before the config is loaded, since its .env sets variables that the client never sees.
    chosen, path = choose(client, scope)
    if agent is None:
        what, entry = f"the MCP server {SERVER_NAME}", chosen.entry(bridge_command(skills, config, db))
        change = partial(edit, path.suffix, keys=(chosen.table, SERVER_NAME), entry=entry)
    elif client.lower() == "gemini" and not skills:
        name, card_url = locate(agent, config)
        what, path = f"the agent {name}", path.parent / "agents" / f"{name}.md"
        change = partial(agent_file, name=name, card_url=card_url)
    else:
        raise UsageError("--agent goes only with gemini, and not with --skills. Other clients use the bridge.")
    if print_only:
        warn(f"Add this to {path}:")
        write(change(""))
        return
    try:
        changed = rewrite(path, change)
    except CannotEdit as error:
        raise UsageError(
            f"Cannot change {path}: {error}. It is left as it was. Use --print, and add the entry by hand."
        ) from error
    if changed:
        first = "" if agent is None else " once the gateway is up"
        write(f"Wrote {what} to {path}. Restart {chosen.title}{first} to use it.\n")
    else:
        write(f"{path} already has {what}. Nothing was changed.\n")
