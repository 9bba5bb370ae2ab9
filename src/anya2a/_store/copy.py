"""Copy a whole log into another database, row by row."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from anya2a._model.errors import UsageError
from anya2a._store.database import connect
from anya2a._store.drivers.connector import Connector, Location
from anya2a._store.scripts import tables


def copy(source: Location, target: Location) -> dict[str, int]:
    """Copy the source as it is at one moment, all or nothing. Returns how many rows each table had."""
    with closing(connect(source, create=False)) as old, closing(connect(target)) as new:
        try:
            with new.whole(writing=True):
                if any(row for table in tables() for row in new.scan(table)):
                    raise UsageError(f"{target} is not empty. Copy into a new database.")
                with old.whole(writing=False):
                    return {table: new.fill(table, _rows(old, table)) for table in tables()}
        except new.errors as error:
            raise new.failure(error) from error
        except old.errors as error:
            raise old.failure(error) from error


def _rows(db: Connector, table: str) -> Iterator[Sequence[Any]]:
    try:
        yield from db.scan(table)
    except db.errors as error:
        raise db.failure(error) from error
