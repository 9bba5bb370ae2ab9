"""The commands of `db`."""

from typing import Annotated

import typer

from anya2a._model.errors import UsageError

db_app = typer.Typer(help="Move the log to another database.", no_args_is_help=True)


@db_app.command("copy")
def copy_log(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A SQLite file or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The same, new or empty.")],
) -> None:
    """Copy every task, key, persona and webhook. Stop the processes that use FROM first."""
    from anya2a._config.files import database_path
    from anya2a._store.copy import copy

    if not (source and target):
        raise UsageError("Name both databases.")
    for table, rows in copy(database_path(source), database_path(target)).items():
        print(f"{table}: {rows}")
