"""`demo`."""

import click

from anya2a._cli.commands import options
from anya2a._model.errors import UsageError


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour.")
@click.option("--port", type=options.PORT, metavar="N", help="By default 3008, if it is free.")
@click.option("--config", hidden=True, expose_value=False)
@click.option("--db", metavar="PATH", help="Keep the demo's tasks in this file.")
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
        run_server(GatewayServer(gateway), listener, lambda: tour(gateway, url, stays_up=not once))
