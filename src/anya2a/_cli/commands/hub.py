"""The hub of a command that works on the log. It recovers no tasks, and a running gateway sees each change."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from anya2a._cli.commands import options
from anya2a._cli.output.text import mute
from anya2a._model.errors import Declined, TaskNotFound, UsageError

if TYPE_CHECKING:
    from anya2a._api.sync import SyncConnection
    from anya2a._hub.hub import Hub
    from anya2a._hub.view import View
    from anya2a._model.stored import Record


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
    return open_hub(location, sources, Options(recover=False), loaded if personas else None, others=lambda: loaded)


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


async def logged_task(hub: "Hub", task_id: str) -> tuple["View", "Record"]:
    from anya2a._model.access import DATABASE_USER

    view = hub.as_(DATABASE_USER)
    try:
        return view, await view.tasks().record(task_id)
    except TaskNotFound:
        raise TaskNotFound(f"The log has no task {task_id!r}. `anya2a tasks list` shows those that it has.") from None


def connect_to(
    task_id: str,
    unopened: AbstractAsyncContextManager["Hub"],
    first: Callable[["View", "Record"], Awaitable[None]] | None = None,
) -> "SyncConnection":
    """To the log's tasks, with this one's agent at hand if it can be had. `first` is called once that is open."""
    from anya2a._api.connection import Connection, for_everyone
    from anya2a._api.sync import SyncConnection
    from anya2a._wiring.agents import add_agent_of

    @asynccontextmanager
    async def opened() -> AsyncIterator[Any]:
        async with unopened as hub:
            view, record = await logged_task(hub, task_id)
            if first:
                await first(view, record)
            add_agent_of(hub, record)
            yield for_everyone(view.tasks())

    mute("turns")
    return SyncConnection(Connection(opened, None))
