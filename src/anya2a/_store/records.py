"""What goes into the log and comes out of it."""

import time
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from anya2a._model import exact
from anya2a._model.content import FilePart, Part
from anya2a._model.errors import AgentError, Code, UsageError
from anya2a._model.limits import MAX_ID
from anya2a._model.phases import Phase
from anya2a._model.steps import Entry
from anya2a._model.stored import Record
from anya2a._model.task import ArtifactUpdate, LogEvent, Send, State, StatusUpdate

E = TypeVar("E", bound=LogEvent)

#: An event that is larger than this shares its files' bytes with its stored form, so that they are in memory once.
_SHARED_BYTES = 64 * 1024

_read_event = msgspec.json.Decoder(LogEvent, float_hook=exact.read_float).decode
read_events = msgspec.json.Decoder(list[LogEvent], float_hook=exact.read_float).decode


class Holds(IntEnum):
    """What a row of events has in it, so that a read can pass over what it does not need."""

    ANYTHING = 0
    ARTIFACTS = 1
    ONE_SEND = 2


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
        stored = _read_event(body)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"This cannot be stored as JSON: {error}") from error
    if len(body) > _SHARED_BYTES:
        for copy, part in zip(_parts(stored), _parts(event), strict=True):
            if type(part) is FilePart and type(part.content) is bytes:
                msgspec.structs.force_setattr(copy, "content", part.content)
    return cast(E, stored), body


def _parts(event: LogEvent) -> Sequence[Part]:
    if isinstance(event, ArtifactUpdate):
        return event.artifact.parts
    message = (
        event.message if isinstance(event, Send) else event.status.message if isinstance(event, StatusUpdate) else event
    )
    return message.parts if message else ()


def read_saved(saved: bytes | None) -> dict[str, Any]:
    return exact.loads(saved) if saved else {}


class Context(Struct, frozen=True):
    conversation: str
    saved: bytes | None = None
    #: False for a context that was minted for the task just now.
    stored: bool = True


class Claim(Struct, frozen=True):
    """The right to append to a task, for as long as the record's epoch is the task's."""

    record: Record
    context: Context
    #: The backend's own values for the task.
    saved: bytes | None = None


class Suspension(Struct, frozen=True):
    """What ends the wait of a durable turn that no process holds, besides an answer."""

    wake: int | None
    children: list[str] = []


class Append(Struct):
    """Events, steps, saved values and a change of phase that are committed together."""

    #: The number of the last event, once these are in.
    head: int
    events: list[LogEvent] = []
    #: Each event's JSON.
    bodies: list[bytes] = []
    state: State | None = None
    updated: int | None = None
    saved: bytes | None = None
    context: Context | None = None
    steps: list[Entry] = []
    #: The turn has got further than any that crashed.
    progresses: bool = False
    #: The events hold the answer that was in the inbox.
    takes_answer: bool = False
    #: The rest count only with a phase.
    phase: Phase | None = None
    question: str | None = None
    opening: int | None = None
    leaves_line: bool = False
    #: The turn is over or suspended, so the task needs no holder.
    settles: bool = False
    suspension: Suspension | None = None
    usage: bytes | None = None
    cause: str | None = None
    #: The turn's message never reached the agent, so its key and its chat's link can be used again.
    undelivered: bool = False


class Scope(Struct, frozen=True):
    """The tasks that a listing covers."""

    #: None for every account's.
    owner: str | None
    agent: str | None = None
    #: If given, only tasks whose agent is listed: alone, or followed by a space and the task's project or definition.
    among: list[str] | None = None

    def keys(self) -> dict[str, Any]:
        listed = exact.dumps(self.among or []).decode()
        return {"owner": self.owner, "agent": self.agent, "all": self.among is None, "list": listed}
