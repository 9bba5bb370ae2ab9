"""The hub's ids and times."""

import os
import time
from datetime import UTC, datetime

from msgspec.structs import replace

from anya2a._model.content import OWN_KEY, Message, TextPart
from anya2a._model.errors import AgentError, Error
from anya2a._model.stored import Record
from anya2a._model.task import State, Status, StatusUpdate


def new_id() -> str:
    """A UUID of version 7 (RFC 9562). Ids in order of time keep index writes on a few pages."""
    fraction = time.time_ns() * 4096 // 1_000_000  # Of a millisecond, in 12 bits after the 48 of the time.
    digits = f"{fraction:015x}{int.from_bytes(os.urandom(8)) >> 2 | 1 << 63:x}"
    return f"{digits[:8]}-{digits[8:12]}-7{digits[12:15]}-{digits[15:19]}-{digits[19:]}"


def as_time(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def placed(message: Message, record: Record) -> Message:
    """The message with an id, in this task."""
    return replace(message, id=message.id or new_id(), task_id=record.id, context_id=record.context_id)


def stamped(update: StatusUpdate, record: Record, now: int) -> StatusUpdate:
    """The update as the log keeps it. It takes the log's time, since some agents write theirs without a zone."""
    message = update.status.message
    status = Status(update.status.state, message and placed(message, record), as_time(now))
    return StatusUpdate(status, update.metadata)


def saying(state: State, text: str | None = None) -> StatusUpdate:
    return StatusUpdate(Status(state, Message((TextPart(text),)) if text else None))


def notice(text: str) -> StatusUpdate:
    """The hub's own word on a task's progress, marked so that it is never taken for the agent's answer."""
    return StatusUpdate(Status(State.WORKING, Message((TextPart(text),), metadata={OWN_KEY: {"notice": True}})))


def failure(error: Error) -> StatusUpdate:
    metadata = {OWN_KEY: {"errorCode": error.code}} if isinstance(error, AgentError) else None
    return replace(saying(State.FAILED, error.plain), metadata=metadata)
