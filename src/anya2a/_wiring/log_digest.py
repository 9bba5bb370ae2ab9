"""A digest by which two processes on one machine can tell that they use the same log. No path or secret goes in."""

import os
import socket
from pathlib import Path
from urllib.parse import parse_qsl

from anya2a._model.idempotency import digest
from anya2a._store.drivers.connector import Location

#: The parameters of a PostgreSQL URL that can choose the database, and the variables that stand in for them.
_WHICH_DATABASE = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "dbname": "PGDATABASE",
    "service": "PGSERVICE",
}


def log_digest(location: Location) -> str | None:
    """None for a file that does not exist. It covers the host's name, since a loopback port may lead to a container."""
    if isinstance(location, Path):
        try:
            file = location.stat()
        except OSError:
            return None
        return digest(socket.gethostname(), f"{file.st_dev}:{file.st_ino}")
    stated = dict(parse_qsl(location.url.rpartition("@")[2].partition("?")[2]))
    which = [stated.get(name) or os.environ.get(variable) for name, variable in _WHICH_DATABASE.items()]
    return digest(socket.gethostname(), repr(location), which)
