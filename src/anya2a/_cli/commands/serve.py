"""`serve`."""

from typing import Any

import click

from anya2a._cli.commands import options


@click.command()
@click.argument(
    "what",
    nargs=-1,
    metavar="[[NAME=]WHAT]...",
    help="A URL, module:function, 'cmd:PROGRAM ARG...', claude, gemini, opencode or codex. None means the config.",
)
@click.option("--host", "bind", default="127.0.0.1", metavar="H", help="The address to listen on.")
@click.option("--port", type=options.PORT, default=3008, metavar="N", help="0 picks a free one.")
@click.option("--insecure", is_flag=True, help="Let other machines in, with no authentication.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes that share the port.")
@click.option("--json-logs", is_flag=True, help="Log JSON lines, with one for the end of each turn.")
@options.allow_http
@options.config_and_db
def serve(what: tuple[str, ...], port: int, workers: int, **flags: Any) -> None:
    """Serve agents to callers of every A2A dialect."""
    from anya2a._serve import run
    from anya2a._wiring.served import Flags

    run.serve(Flags(what=list(what) or None, **flags), port, workers)
