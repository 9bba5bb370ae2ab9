"""Tasks, the events that make them, and the requests about them.

The log stores `LogEvent`s as JSON, so their tags and field names are part of the database format.
"""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from anya2a._model.content import Artifact, Message, Metadata, Value


class State(StrEnum):
    SUBMITTED = "submitted"
    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    AUTH_REQUIRED = "auth-required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    REJECTED = "rejected"
    UNKNOWN = "unknown"


#: The task waits for its caller. The protocol calls these states "interrupted".
PAUSED = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})
#: The task is over. No state follows one of these, and every other change of state is legal.
TERMINAL = frozenset({State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED})
#: The turn is over.
SETTLED = PAUSED | TERMINAL


class Status(Value, frozen=True):
    state: State
    message: Message | None = None
    timestamp: datetime | None = None


class Task(Value, frozen=True):
    id: str
    context_id: str
    status: Status
    artifacts: tuple[Artifact, ...] = ()
    history: tuple[Message, ...] = ()
    metadata: Metadata | None = None
    #: The number of the last event that this snapshot holds. Only a hub has one.
    cursor: int = 0
    #: The id is one that the task's caller chose.
    named: bool = False
    #: The id of its agent. Only a hub has one.
    agent: str = ""


class StatusUpdate(Value, frozen=True, tag="status"):
    status: Status
    metadata: Metadata | None = None
    task_id: str = ""
    context_id: str = ""
    cursor: int = 0
    #: The agent said that its stream goes on after this, whatever the state.
    provisional: bool = False


class ArtifactUpdate(Value, frozen=True, tag="artifact"):
    artifact: Artifact
    append: bool = False
    last_chunk: bool = False
    metadata: Metadata | None = None
    task_id: str = ""
    context_id: str = ""
    cursor: int = 0
    #: The wire had no `append`. It is "maybe" in protobuf, which leaves out a false one too. A `Draft` settles it.
    omits_append: Literal["no", "yes", "maybe"] = "no"


class Send(Value, frozen=True, tag="send"):
    """A message, and how its caller wants it handled."""

    message: Message
    #: Answer when the turn has settled, not as soon as the message is accepted.
    wait: bool = True
    output_modes: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    metadata: Metadata | None = None
    #: An id of the caller's own choosing. It continues that task, or else names a new one.
    task_name: str | None = None
    #: Sends with the same key, account and agent are one task.
    key: str | None = None
    #: The id of the one question that the message may answer.
    question: str | None = None


class Query(Value, frozen=True):
    """Which tasks to list. They come newest status first."""

    context_id: str | None = None
    state: State | None = None
    since: datetime | None = None
    page_size: int = 50
    page_token: str = ""
    artifacts: bool = False
    #: How many of each task's newest messages are wanted. None for all.
    history: int | None = None


class Page(Value, frozen=True):
    tasks: tuple[Task, ...]
    next_token: str = ""
    total: int = 0


#: A change to a task. A message here adds to its history.
Update = StatusUpdate | ArtifactUpdate | Message
#: What a stream carries: one message alone, or a task and then its updates.
StreamEvent = Task | Update
#: What the log holds.
LogEvent = Send | Update
