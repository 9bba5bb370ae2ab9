"""What each kind of database provides: one blocking connection, which one thread uses at a time."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import platformdirs

from anya2a._model.errors import StorageError, UsageError
from anya2a._store.records import now_ms

T = TypeVar("T")
Keys = Mapping[str, Any] | Sequence[Any]
#: It may be run again after a failure, so it changes nothing but the database.
Work = Callable[["Connector"], T]

#: Seconds to wait for a lock or a server. Past one lease, waiting helps no one.
PATIENCE = 10
#: Seconds to watch for a sign of an older release's process. One that runs turns renews its lease within 4.4.
_LEASE_WATCH = 5

_HOST = r"(?:\[[^\]@/]*\]|[^:@/?,\[]*)(?::[0-9]*)?"
_URL = re.compile(rf"postgres(?:ql)?://(?:([^@/]*)@)?({_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?([^@]*))?")


class PostgresUrl:
    """It prints without its user and its parameters, since either may hold a password."""

    def __init__(self, url: str) -> None:
        # Checked here because libpq would take the rest of a password for a host, and name that in its errors.
        match = _URL.fullmatch(url)
        if match is None:
            raise UsageError(
                "Write the database's URL as postgresql://USER:PASSWORD@HOST:PORT/NAME,"
                " with any @, / or % in those percent-encoded."
            )
        self.url = url
        self.has_password = ":" in (match[1] or "") or "password=" in (match[3] or "")
        self._shown = f"postgresql://{match[2]}"

    def __repr__(self) -> str:
        return self._shown


Location = Path | PostgresUrl


def default_location() -> Path:
    """The log of whatever names none. All of a user's projects share it."""
    return platformdirs.user_data_path("anya2a") / "anya2a.db"


class ServerAway(UsageError):
    """A database could not be opened because its server does not take connections now."""


class Stalled(StorageError):
    """The database gave no answer in time. Nothing was written, and the same write may work later."""

    _plain = "The gateway could not reach its task log."


class DiskFull(StorageError):
    _plain = "The gateway cannot write its task log: its disk is full, or failing."


class ReadOnly(StorageError):
    _plain = "The gateway cannot write its task log, which is read-only."


class Deleted(StorageError):
    _plain = "The gateway cannot write its task log, whose file was deleted or replaced. It must be restarted."


#: A driver's own words for these are obscure, as in "disk I/O error".
_CAUSES: dict[type[StorageError], str] = {DiskFull: ", whose disk is full or failing", ReadOnly: ", which is read-only"}


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    @property
    def description(self) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Locking(Generic[T]):
    """Work that needs these named locks. A transaction takes all that its works need first, and in one order."""

    names: Collection[str]
    work: Work[T]

    def __call__(self, db: "Connector") -> T:
        return self.work(db)


class Connector(ABC):
    #: The base of the driver's exceptions.
    errors: ClassVar[type[Exception]]
    #: The writes that one transaction may hold, if there is a limit.
    most_works: ClassVar[int | None] = None
    #: The rows of `counts` that this connection writes to.
    slot = 0
    #: Milliseconds by which the database's clock is ahead of ours.
    skew = 0
    #: Set from outside, to end a wait for the server or for a lock.
    closing = False
    #: A commit has waited too long to learn its outcome, and is waiting still.
    stuck = False

    def __init__(self, location: Location) -> None:
        self.location = location

    @abstractmethod
    def run(self, query: str, keys: Keys) -> Rows:
        """Run a named query."""

    @abstractmethod
    def commit(self, works: Sequence[Work[Any]]) -> list[Any]:
        """Run them in one transaction. If this raises, none of them took effect."""

    @abstractmethod
    def whole(self, *, writing: bool) -> AbstractContextManager[object]:
        """A transaction of any length, which sees no other's writes."""

    @abstractmethod
    def scan(self, table: str) -> Iterator[Sequence[Any]]:
        """A table's rows, fetched as they are needed."""

    @abstractmethod
    def fill(self, table: str, rows: Iterable[Sequence[Any]]) -> int:
        """Insert rows, and say how many there were."""

    @abstractmethod
    def purge(self) -> None:
        """Clear the space that deleted rows have left, as far as the database allows."""

    @abstractmethod
    def close(self) -> None: ...

    def insert_events(self, keys: Sequence[Any], bodies: list[bytes]) -> bool:
        """Store the bodies as one JSON array. The keys are its other columns, the task's id, and its epoch."""
        return self.run("insert_events", (b"[%b]" % b",".join(bodies), *keys)).rowcount > 0

    def read(self, work: Work[T]) -> T:
        return work(self)

    def now(self) -> int:
        return now_ms() + self.skew

    @abstractmethod
    def kind_of(self, cause: object) -> type[StorageError]:
        """What a driver's error means for callers."""

    def failure(self, cause: object, kind: type[StorageError] | None = None) -> StorageError:
        why = " ".join(str(cause).split())
        kind = kind or self.kind_of(cause)
        return kind(f"Cannot use the database {self.location}{_CAUSES.get(kind, '')}: {why}")

    def check_unused(self) -> None:
        """Before a migration, which would take the tables from under an older release's running turns."""
        seen, give_up = set(self.run("leases_in_force", {"now": self.now()})), time.monotonic() + _LEASE_WATCH
        while seen and time.monotonic() < give_up:
            time.sleep(0.2)
            if (leases := set(self.run("leases_in_force", {"now": self.now()}))) - seen:
                raise UsageError(f"An older anya2a is running tasks on {self.location}. Stop it, and then try again.")
            seen = leases

    def check_version(self, version: int, newest: int, *, foreign: bool) -> None:
        if foreign:
            raise UsageError(f"{self.location} is another program's database. Name another with --db.")
        if version > newest:
            raise UsageError(
                f"{self.location} was written by a newer anya2a: its schema version is {version}, and this release"
                f" reads up to {newest}. Upgrade anya2a, or name another database with --db."
            )
