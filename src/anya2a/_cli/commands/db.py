"""The commands of `db`."""

import click

from anya2a._model.errors import UsageError


@click.group()
def db() -> None:
    """Move the log to another database."""


@db.command("copy")
@click.argument("source", metavar="FROM", help="A SQLite file or a postgresql:// URL.")
@click.argument("target", metavar="TO", help="The same, new or empty.")
def copy_log(source: str, target: str) -> None:
    """Copy every task, key, persona and webhook. Stop the processes that use FROM first."""
    from anya2a._store.copy import copy
    from anya2a._wiring.hub import database_path

    if not (source and target):
        raise UsageError("Name both databases.")
    for table, rows in copy(database_path(source), database_path(target)).items():
        print(f"{table}: {rows}")
