"""The flags that several commands have. Those about a connection are named as `connect` names its keywords."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from anya2a._model.errors import UsageError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)


def together(*flags: Decorator) -> Decorator:
    return lambda command: reduce(lambda so_far, flag: flag(so_far), reversed(flags), command)


def _headers(_context: object, _flag: object, given: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [each.partition(":") for each in given]
    if not all(colon for _, colon, _ in pairs):
        raise UsageError("Write a header as --header 'Name: value'.")
    return {name.strip(): value for name, _, value in pairs} or None


def _folder(given: str) -> Path:
    """Made before the message is sent, so that a bad folder costs no work."""
    try:
        Path(given).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot save into {Path(given)}: {error.strerror}.") from error
    return Path(given)


config = click.option("--config", type=PATH, metavar="FILE", help="agents.json or agents.toml. [env: ANYA2A_CONFIG]")
db = click.option("--db", metavar="PATH|URL", help="The log: a SQLite file or PostgreSQL. [env: ANYA2A_DB]")
config_and_db = together(config, db)
#: Every command takes --config and --db, so that a script can add them to any.
config_only = together(config, click.option("--db", hidden=True, expose_value=False))

json = click.option("--json", is_flag=True, help="Print JSON.")
context = click.option("--context", metavar="ID", help="The conversation.")
save = click.option("--save", type=_folder, metavar="DIR", help="Save the files in the answer into this folder.")

agent = click.argument("agent", help="A URL, an AgentCore ARN, an id from the config or, to talk to, module:function.")
headers = click.option(
    "--header", "-H", "headers", multiple=True, callback=_headers, metavar="'NAME: VALUE'", help="Repeatable."
)
_dialect = click.option(
    "--dialect", metavar="D", help="Speak 1.0, 1.0-rest, 1.0-grpc, 0.3, 0.3-rest, 0.2 or 0.1, whatever the card says."
)
timeout = click.option("--timeout", type=float, metavar="SECONDS", help="The longest silence to wait through.")
_deadline = click.option("--deadline", type=float, metavar="SECONDS", help="The longest that a turn may take.")
allow_http = click.option("--allow-http", is_flag=True, help="Allow http:// to another machine.")
connection = together(headers, _dialect, timeout, _deadline, allow_http)
task_and_json = together(click.argument("task", metavar="ID", help="The task's id."), json)
