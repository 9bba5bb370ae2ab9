"""`anya2a install`: register the MCP bridge in a client's settings."""

from pathlib import Path

from anya2a._cli.install_clients import choose
from anya2a._cli.install_command import bridge_command
from anya2a._cli.install_file import register
from anya2a._cli.install_formats import CannotEdit, edit
from anya2a._cli.text import warn, write
from anya2a._model.errors import UsageError

SERVER_NAME = "anya2a"


def run(client: str, scope: str, print_only: bool, skills: bool, config: Path | None, db: str | None) -> None:
    # Before the config is loaded, since its .env sets variables that the client never sees.
    chosen, path = choose(client, scope)
    keys, entry = (chosen.table, SERVER_NAME), chosen.entry(bridge_command(skills, config, db))
    if print_only:
        warn(f"Add this to {path}:")
        write(edit(path.suffix, "", keys, entry))
        return
    try:
        changed = register(path, keys, entry)
    except CannotEdit as error:
        raise UsageError(
            f"Cannot change {path}: {error}. It is left as it was. Use --print, and add the entry by hand."
        ) from error
    if changed:
        write(f"Wrote the MCP server {SERVER_NAME} to {path}. Restart {chosen.title} to use it.\n")
    else:
        write(f"{path} already has the MCP server {SERVER_NAME}. Nothing was changed.\n")
