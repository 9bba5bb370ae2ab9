"""What the log's rows are read as, by the hub and by the fronts that it shows them to."""

from typing import Literal

import msgspec
from msgspec import Struct

from anya2a._model.access import Principal
from anya2a._model.errors import Declined
from anya2a._model.persona import Persona
from anya2a._model.phases import Phase
from anya2a._model.steps import Durable
from anya2a._model.task import LogEvent, State

read_principal = msgspec.json.Decoder(Principal).decode


class Record(Struct, frozen=True, kw_only=True, array_like=True):
    """A task's row, in the order of its columns. The migration that made the table explains them."""

    id: str
    owner: str
    agent: str
    context_id: str
    name: str | None
    definition: str
    project: str
    rights: bytes | None
    parent: str | None
    root: str | None
    depth: int
    phase: Phase
    state: State
    updated: int
    started: int
    turn: int
    opening: int
    question: str | None = None
    place: int | None = None
    due: int | None = None
    holder: str | None = None
    epoch: int = 1
    durable: bytes | None = None
    wake: int | None = None
    deadline: int | None = None
    crashes: int = 0
    # The rest are not columns.
    #: The number of its newest event.
    head: int = 0
    #: What its inbox holds.
    cancel: bool = False
    answered: bool = False
    #: Its holder's lease has run out.
    lapsed: bool = False

    @property
    def principal(self) -> Principal:
        return read_principal(self.rights) if self.rights else Principal(self.owner)

    @property
    def replayed_with(self) -> Durable:
        return msgspec.json.decode(self.durable or b"{}", type=Durable)

    def is_woken(self, now: int) -> bool:
        """It is durable, no process holds it, and what it waited for has come."""
        return (
            bool(self.durable) and not self.holder and (self.answered or (self.wake is not None and self.wake <= now))
        )


def reply_begins(question: str | None, head: int) -> int:
    """The event after which the reply to an answer begins: its question, since code that waits may write meanwhile."""
    return min(int(question), head) if question and question.isdecimal() else head


class Batch(Struct, frozen=True):
    """Events that were committed together. There are none for a send that was passed over."""

    head: int
    at: int
    events: list[LogEvent]


class Tally(Struct, frozen=True):
    """An agent's tasks that last changed in one period."""

    agent: str
    period: int
    calls: int
    failures: int
    completed: int
    #: The milliseconds that the last turns of the completed ones took, in all and at most.
    spent: int
    slowest: int


class ChatLink(Struct, frozen=True):
    """The task that a chat's history ends in. A context goes on from there in only one way."""

    digest: str
    task_id: str
    #: Empty if the reply asked nothing.
    question: str = ""
    taken: bool = False
    marks: str = "[]"


class StoredPersona(Struct, frozen=True):
    id: str
    owner: str
    persona: Persona


class Cap(Struct, frozen=True):
    """The most turns that may be running at once, on all replicas together."""

    of: Literal["account", "group", "agent"]
    name: str
    most: int

    def refusal(self) -> Declined:
        who = {"account": "You have", "group": f"Your group {self.name} has", "agent": "This agent has"}[self.of]
        return Declined("busy", f"{who} {self.most} tasks running, which is the limit.", retry_after=1)


class Key(Struct, frozen=True):
    id: str
    owner: str
    created: int
    expires: int | None
    revoked: int | None
    groups: tuple[str, ...]

    def state(self, now: int) -> Literal["active", "revoked", "expired"]:
        return "revoked" if self.revoked else "expired" if self.expires and self.expires <= now else "active"
