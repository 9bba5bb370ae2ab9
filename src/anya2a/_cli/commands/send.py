"""`send`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from anya2a._cli.commands import options
from anya2a._model.errors import UsageError
from anya2a._model.limits import MAX_REQUEST, MIB


@click.command()
@options.agent
@click.argument("text", help="The message. - reads it from stdin.")
@options.json
@click.option("--task", metavar="ID", help="Answer this task's question.")
@click.option("--question", metavar="ID", help="With --task: answer only if this question is still the open one.")
@options.context
@click.option("--idempotency-key", metavar="KEY", help="Sends with the same key are one task.")
@click.option("--file", type=options.PATH, multiple=True, metavar="F", help="Attach a file. Repeatable.")
@options.save
@options.connection
@options.config_and_db
def send(agent: str, text: str, json: bool, file: tuple[Path, ...], save: Path | None, **settings: Any) -> None:
    """Send a message, and print the answer as it comes. Ctrl-C cancels the task."""
    from anya2a._cli.output import turn

    ids = {name: settings.pop(name) for name in ("task", "question", "context", "idempotency_key")}
    text = _read_stdin() if text == "-" else text
    content: list[str | Path] = [text, *file] if text.strip() else [*file]
    if not content:
        raise UsageError("The message is empty.")
    with redirect_stdout(sys.stderr), turn.connect(agent, ids["task"], ids["context"], **settings) as connection:
        stream = connection.stream(*content, **ids)
        reply, status = turn.take(connection, stream, as_json=json, folder=save, asks=True)
    if reply.question and not json:
        turn.say_how_to_answer(reply)
    sys.exit(status)


def _read_stdin() -> str:
    raw = sys.stdin.buffer.read(MAX_REQUEST + 1)
    if len(raw) > MAX_REQUEST:
        raise UsageError(f"The message is over the limit of {MAX_REQUEST // MIB} MiB.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("stdin is not UTF-8 text. To send other content, use --file.") from None
