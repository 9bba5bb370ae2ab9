"""`serve` and `demo`, which run a gateway."""

from typing import Any

import click

from anya2a._cli.commands import options
from anya2a._model.errors import UsageError

_PORT = click.IntRange(0, 65535)


@click.command()
@click.argument(
    "what",
    nargs=-1,
    metavar="[[NAME=]WHAT]...",
    help="A URL, module:function, 'cmd:PROGRAM ARG...', claude, gemini, opencode or codex. None means the config.",
)
@click.option("--host", "bind", default="127.0.0.1", metavar="H", help="The address to listen on.")
@click.option("--port", type=_PORT, default=3008, metavar="N", help="0 picks a free one.")
@click.option("--insecure", is_flag=True, help="Let other machines in, with no authentication.")
@click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes that share the port.")
@click.option("--reload", is_flag=True, help="Restart when the functions' code, the config or its .env changes.")
@click.option("--json-logs", is_flag=True, help="Write JSON lines to stderr, with one for the end of each turn.")
@options.allow_http
@options.config_and_db
def serve(what: tuple[str, ...], port: int, workers: int, reload: bool, **flags: Any) -> None:
    """Serve agents to callers of every A2A dialect."""
    from anya2a._serve import run
    from anya2a._wiring.served import Flags

    run.serve(Flags(what=list(what) or None, **flags), port, workers, reload)


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour.")
@click.option("--port", type=_PORT, metavar="N", help="By default 3008, if it is free.")
@click.option("--config", hidden=True, expose_value=False)
@click.option("--db", metavar="PATH", envvar="ANYA2A_DB", help="Keep the demo's tasks in this file. [env: ANYA2A_DB]")
def demo(once: bool, port: int | None, db: str | None) -> None:
    """Run the gateway on sample agents, and call them across dialects."""
    import tempfile

    from anya2a._cli.demo.tour import sample_gateway, tour
    from anya2a._serve.process import address_of, listen, run_server
    from anya2a._serve.server import GatewayServer

    try:
        listener = listen("127.0.0.1", port if port is not None else 0 if once else 3008)
    except UsageError:
        if port is not None:
            raise
        listener = listen("127.0.0.1", 0)
    with tempfile.TemporaryDirectory(prefix="anya2a-demo-") as folder:
        gateway = sample_gateway(url := address_of(listener), db or f"{folder}/demo.db")
        run_server(GatewayServer(gateway), listener, lambda: tour(gateway, url, stays_up=not once, keeps=bool(db)))
