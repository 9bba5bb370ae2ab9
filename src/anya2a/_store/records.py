"""What goes into the log and comes out of it."""

import time
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, UsageError
from anya2a._model.limits import MAX_ID
from anya2a._model.task import LogEvent, State

E = TypeVar("E", bound=LogEvent)

_read_event = msgspec.json.Decoder(LogEvent, float_hook=exact.read_float).decode
read_events = msgspec.json.Decoder(list[LogEvent], float_hook=exact.read_float).decode

#: The holder of a turn that waits for a process on another host starts with this.
OFFER = "offer "


def check_id(chosen: str | None, what: str) -> None:
    """Ids are indexed, and an entry of PostgreSQL's indexes holds about 2,700 bytes."""
    if chosen and len(chosen.encode()) > MAX_ID:
        raise AgentError(f"Invalid params: {what} may have {MAX_ID:,} bytes.", code=Code.INVALID_PARAMS)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def freeze(event: E) -> tuple[E, bytes]:
    """An event as the log will give it back, and its bytes. What could not be read back is never stored."""
    try:
        body = exact.dumps(event)
        return cast(E, _read_event(body)), body
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"This cannot be stored as JSON: {error}") from error


def read_saved(saved: bytes | None) -> dict[str, Any]:
    return exact.loads(saved) if saved else {}


class Record(Struct, frozen=True):
    """A task's row. The migration that made the table explains its columns."""

    id: str
    owner: str
    agent: str
    context_id: str
    name: str | None
    definition: str
    state: State
    updated: int
    started: int
    turn: int
    holder: str | None
    epoch: int
    #: The number of its newest event.
    head: int
    cancel: bool = False
    answer: bytes | None = None
    saved: bytes | None = None
    #: Its holder's lease has run out.
    lapsed: bool = False

    @property
    def offered(self) -> bool:
        """Its turn has not begun, and is for any process with its definition to take."""
        return self.holder is not None and self.holder.startswith(OFFER)


class Context(Struct, frozen=True):
    conversation: str
    saved: bytes | None = None
    #: False for a context that was minted for the task just now.
    stored: bool = True


class Claim(Struct, frozen=True):
    """The right to append to a task, for as long as the record's epoch is the task's."""

    record: Record
    context: Context
    #: In a context that is bound, the tasks whose turns were running when this one was claimed.
    ahead: frozenset[str] = frozenset()


class Append(Struct):
    """Events and saved values that are committed together."""

    #: The number of the last event, once these are in.
    head: int
    bodies: list[bytes] = []
    artifacts_only: bool = True
    state: State | None = None
    updated: int = 0
    saved: bytes | None = None
    context: Context | None = None
    #: The events hold the send that was waiting in the record's `answer`.
    takes_answer: bool = False
    #: The turn is over, so the task needs no holder.
    settles: bool = False


class Batch(Struct, frozen=True):
    """Events that were committed together."""

    head: int
    at: int
    events: list[LogEvent]
