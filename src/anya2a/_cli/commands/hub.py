"""The hub of a command that works on the log. It recovers no tasks, and a running gateway sees each change."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anya2a._cli.commands import options
from anya2a._model.errors import Declined, UsageError

if TYPE_CHECKING:
    from anya2a._hub.hub import Hub


def command_hub(
    config: Path | None, db: str | None, *, adds: bool = False, agents: bool = True, personas: bool = False
) -> AbstractAsyncContextManager["Hub"]:
    """Only a command that `adds` may make the database. The config is left for `click.pass_obj`."""
    from anya2a._hub.scheduler import Options
    from anya2a._wiring.agents import sources_of
    from anya2a._wiring.backends import load_config
    from anya2a._wiring.hub import database_path, existing_database, open_hub

    loaded = click.get_current_context().obj = load_config(config)  # First, since its .env may name the database.
    location = database_path(db) if adds else existing_database(db)
    sources = sources_of(loaded) if agents else []
    return open_hub(location, sources, Options(recover=False), loaded if personas else None)


def pass_hub(**needs: bool) -> options.Decorator:
    """Gives an async command --config and --db, and runs it with the hub that `command_hub` opens from them."""

    def decorate(body: Callable[..., Awaitable[None]]) -> Callable[..., Any]:
        @wraps(body)
        def command(config: Path | None, db: str | None, **flags: Any) -> None:
            import asyncio

            unopened = command_hub(config, db, **needs)  # Here, where Ctrl-C can end a wait for the database.

            async def run() -> None:
                async with unopened as hub:
                    await body(hub, **flags)

            try:
                asyncio.run(run())
            except Declined as error:
                raise UsageError(error.message) from None

        return options.config_and_db(command)

    return decorate
