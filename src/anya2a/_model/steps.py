"""A turn's steps: what its function did that a replay must not do again, and how they are stored.

Each step has a key, which the same code gives it on every run. It ends with one entry, and may have begun with others.
Entries are numbered in the order of their commits, and a function is given their results in that order, on its first
run as on every later one. The structs here are stored, so their fields are part of the database format.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from anya2a._model.answer import Reply
from anya2a._model.content import Message, Part, Value
from anya2a._model.idempotency import digest
from anya2a._model.task import Send

#: A note is not a step. It holds something else that a replay needs, and no code has to reach it.
Kind = Literal["step", "once", "call", "ask", "sleep", "note"]
#: `canceled` means that the function stopped waiting for it.
StepState = Literal["begun", "done", "failed", "canceled"]

#: The key of the notes that list digests of what the function has said. Their name is its open text artifact's id.
SAID = "said"
#: How the keys begin of the notes that a step stores for its own next attempt. A retry of the task keeps them.
RECORD = "record."


class Entry(Struct, array_like=True):
    """A row of `steps`, in the order of its columns."""

    key: str
    kind: Kind
    name: str
    state: StepState
    began: int
    #: JSON: a `Progress` while it is begun, and then its result or its error.
    body: bytes | None = None
    usage: bytes | None = None
    number: int = 0
    at: int = 0

    def next(self, state: StepState, body: bytes | None = None, usage: bytes | None = None) -> "Entry":
        """A later entry of the same step."""
        return Entry(self.key, self.kind, self.name, state, self.began, body, usage)


class Progress(Value, frozen=True):
    """Where a step that has begun stands."""

    #: When its wait is over.
    until: int | None = None
    question: str | None = None
    child: str | None = None
    #: The child's event after which its reply begins.
    cursor: int = 0
    #: Attempts that have failed.
    failures: int = 0
    #: The most artifacts that any of its attempts has written.
    artifacts: int = 0


def progress_in(entry: Entry | None) -> Progress:
    """Of an entry that is `begun`."""
    return msgspec.json.decode(entry.body, type=Progress) if entry and entry.body else Progress()


class Durable(Value, frozen=True):
    """What is stored with a task whose turn can be replayed."""

    #: The function's target, such as `app:trip`, if it has one.
    code: str = ""
    #: The task that this one is a retry of, or the first of a run of retries. Keys for outside services come from it.
    first: str = ""
    #: The W3C headers of the request that began the turn.
    trace: dict[str, str] = {}


def short_id(first_task: str, key: str) -> str:
    """What an operator calls a step. It is the same in a task's retries."""
    return digest(first_task, key)[:8]


class Kept(Value, frozen=True):
    """A step that a retry takes over from the task that failed."""

    key: str
    kind: Kind
    name: str
    #: `begun` for a `once` that was cut off, and for a child whose reply was not stored or is not to be used.
    state: StepState
    body: bytes | None = None
    #: What the operator calls a `once`. For a child, the task that its retry is of.
    id: str = ""
    #: The operator gave the result, so it also stands for a `once` of this name whose arguments have changed.
    given: bool = False
    #: What the child's own retry takes over.
    within: list["Kept"] = []


class Sleep(Struct, frozen=True):
    seconds: float


class Ask(Struct, frozen=True):
    parts: tuple[Part, ...]
    timeout: float | None


class Call(Struct, frozen=True):
    #: A name, or anything else that the hub's wiring can make an agent from.
    agent: object
    message: Message
    question: str | None = None
    timeout: float | None = None
    #: The message is a person's answer on its way down. If the child has stopped waiting for it, that is no error.
    forwarded: bool = False


Wait = Sleep | Ask | Call


class StepLog(Protocol):
    """The hub's side of a turn's steps. Its methods belong to the hub's loop, and any thread may use its attributes."""

    #: The code is only being checked against the log. Nothing may be run, said or stored.
    checking: bool
    #: The code is under test, so a wait for a time takes none.
    skips_time: bool
    #: Unique to the turn, and the same in its retries.
    lineage: str
    #: The process is about to stop, so no step may begin. The function sets `stopped` once that holds it up.
    closing: bool
    stopped: bool
    #: The keys of the steps whose code is running. The function adds each, and its last entry removes it.
    running: set[str]

    def now(self) -> int: ...

    async def read(self) -> tuple[list[Entry], list[Kept]]:
        """What earlier runs of the turn stored, and what it has from a task that failed."""

    def listen(self, take: Callable[[list[Entry]], None]) -> None:
        """`take` is given each new entry once it is committed, in order."""

    def store(self, entry: Entry) -> None:
        """An entry that is `canceled` also closes its step's question, or cancels its child."""

    def note_said(self, digest: str) -> None:
        """It is committed with whatever the turn is next given, before anything is awaited."""

    def wait(self, step: Entry, what: Wait, kept: Kept | None) -> None:
        """Begin a wait, or go on with one that was begun. It ends with an entry."""

    async def call(self, key: str, what: Call) -> Reply:
        """A call from inside a step. It has no entry, and the same key gives the same child."""

    def idle(self, taken: int, may_suspend: bool) -> None:
        """The function only waits, and has been given the entries up to this number."""


class Parent(Protocol):
    """A turn, as tools that are called in it see it."""

    @property
    def is_over(self) -> bool: ...

    def call_child(self, agent: object, request: Send, timeout: float | None) -> Awaitable[Reply]:
        """`Turn.call`, from any event loop."""


#: It is set in all the code that runs for a function's turn.
PARENT: ContextVar[Parent | None] = ContextVar("parent", default=None)
