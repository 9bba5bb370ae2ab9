"""`mcp`: the bridge over stdio."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from mcp.server.stdio import stdio_server

from anya2a._config.validate import validate
from anya2a._fronts.mcp.bridge import Bridge
from anya2a._hub.scheduler import Options
from anya2a._model.access import MACHINE_USER
from anya2a._model.errors import Error
from anya2a._model.settings import McpSettings
from anya2a._wiring.agents import sources_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.hub import LazyHub, database_path, open_hub

logger = logging.getLogger("anya2a")


def run(flags: Mapping[str, object], config: Path | None, db: str | None) -> None:
    settings = load_config(config)
    given = {
        **msgspec.to_builtins(settings.document.mcp),
        **{key: value for key, value in flags.items() if value is not None},
    }
    limits = validate(given, McpSettings, "anya2a mcp")
    if not settings.document.providers:
        logger.warning("No agents are configured. Write agents.json, or name it with --config.")
    agents = sources_of(settings, own_process=True)
    asyncio.run(_serve(LazyHub(partial(open_hub, database_path(db), agents, Options(recover=True))), limits))


async def _serve(hub: LazyHub, limits: McpSettings) -> None:
    bridge = Bridge(partial(hub.view, MACHINE_USER), limits)

    async def open_early() -> None:
        """So that the tasks which an earlier bridge left are carried on, whether or not a call comes."""
        try:
            await hub.open()
        except Error as error:
            logger.error("%s", error)

    async def close() -> None:
        await opening
        await bridge.finish()
        await hub.aclose()

    async def leave() -> None:
        await close()
        os._exit(0)  # A thread is blocked reading stdin, and nothing else can end it.

    def on_signal() -> None:
        if not leaving:
            leaving.append(asyncio.create_task(leave(), name="anya2a-leave"))

    leaving: list[asyncio.Task[None]] = []
    async with stdio_server() as (reading, writing):
        sys.stdout = sys.stderr  # What a function agent left in stdout's buffer would reach the client at exit.
        opening = asyncio.create_task(open_early(), name="anya2a-open")
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, on_signal)
        try:
            await bridge.server.run(reading, writing, bridge.server.create_initialization_options())
        finally:
            await close()
