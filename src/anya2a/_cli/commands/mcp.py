"""`mcp`: the bridge over stdio."""

import logging
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anya2a._cli.commands import options
from anya2a._model.errors import Error

if TYPE_CHECKING:
    from anya2a._fronts.mcp.bridge import Bridge
    from anya2a._wiring.hub import LazyHub

logger = logging.getLogger("anya2a")


@click.command()
@click.option("--skills", is_flag=True, default=None, help="Also offer one tool per skill.")
@click.option("--wait", type=float, metavar="SECONDS", help="When to hand back a task still working. [default: 45]")
@options.config_and_db
def mcp(config: Path | None, db: str | None, **flags: object) -> None:
    """Offer the configured agents to an MCP client, over stdio."""
    import asyncio

    import msgspec

    from anya2a._config.validate import validate
    from anya2a._fronts.mcp.bridge import Bridge
    from anya2a._hub.scheduler import Options
    from anya2a._model.access import MACHINE_USER
    from anya2a._model.settings import McpSettings
    from anya2a._wiring.agents import sources_of
    from anya2a._wiring.backends import load_config
    from anya2a._wiring.hub import LazyHub, database_path, open_hub

    loaded = load_config(config)
    given = {name: value for name, value in flags.items() if value is not None}
    limits = validate(msgspec.to_builtins(loaded.document.mcp) | given, McpSettings, "anya2a mcp")
    if not loaded.document.providers:
        logger.warning("No agents are configured. Write agents.json, or name it with --config.")
    sources = sources_of(loaded, own_process=True)
    hub = LazyHub(partial(open_hub, database_path(db), sources, Options(recover=True, is_program=True)))
    asyncio.run(_serve(hub, Bridge(partial(hub.view, MACHINE_USER), limits)))


async def _serve(hub: "LazyHub", bridge: "Bridge") -> None:
    import asyncio

    from mcp.server.stdio import stdio_server

    async def run_hub() -> None:
        try:
            await hub.open()  # So that the tasks which an earlier bridge left go on, whether or not a call comes.
        except Error as error:
            logger.error("%s", error)
        await ending.wait()
        await bridge.finish()
        await hub.aclose()
        if reading_stdin:
            os._exit(0)  # A thread is blocked there, and nothing else can end it.

    ending, reading_stdin = asyncio.Event(), True
    async with stdio_server() as (reading, writing):
        sys.stdout = sys.stderr  # What a function agent left in stdout's buffer would reach the client at exit.
        running = asyncio.create_task(run_hub(), name="anya2a-mcp-hub")
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, ending.set)
        try:
            await bridge.server.run(reading, writing, bridge.server.create_initialization_options())
        finally:
            reading_stdin = False
            ending.set()
            await running
