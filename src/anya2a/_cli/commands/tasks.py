"""The commands of `tasks`."""

import sys
from pathlib import Path

import click

from anya2a._cli.commands import options

_task_id = click.argument("task", metavar="ID", help="The task's id.")


@click.group()
def tasks() -> None:
    """List, read, follow and cancel the tasks in the log."""


@tasks.command("list")
@click.option("--agent", metavar="AGENT", help="Only this agent's.")
@options.context
@click.option("--state", metavar="S", help="Only tasks in this state.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=20, metavar="N", help="How many.")
@options.json
@options.config
@options.db
def list_tasks(
    agent: str | None,
    context: str | None,
    state: str | None,
    limit: int,
    json: bool,
    config: Path | None,
    db: str | None,
) -> None:
    """List tasks, newest first."""
    from anya2a._cli import tasks

    tasks.list_tasks(agent, context, state, limit, json, config, db)


@tasks.command()
@_task_id
@options.json
@options.save
@options.config
@options.db
def get(task: str, json: bool, save: Path | None, config: Path | None, db: str | None) -> None:
    """Print a task as it stands."""
    from anya2a._cli import tasks

    tasks.get(task, json, save, config, db)


@tasks.command()
@_task_id
@options.json
@options.save
@options.config
@options.db
def watch(task: str, json: bool, save: Path | None, config: Path | None, db: str | None) -> None:
    """Print a task's answer from its beginning, and follow it to its end. Ctrl-C only stops watching."""
    from anya2a._cli import tasks

    sys.exit(tasks.watch(task, json, save, config, db))


@tasks.command()
@_task_id
@options.json
@options.config
@options.db
def cancel(task: str, json: bool, config: Path | None, db: str | None) -> None:
    """Cancel a task, whichever process is running it."""
    from anya2a._cli import tasks

    tasks.cancel(task, json, config, db)
