"""The two interfaces that carry everything: `Agent` for backends, `Tasks` for callers."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextvars import Context
from typing import Any, Protocol

from anya2a._model.access import Principal
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Content, Message, Value
from anya2a._model.errors import Error
from anya2a._model.steps import StepLog
from anya2a._model.task import Page, Query, Send, State, StreamEvent, Task, Update
from anya2a._model.usage import Usage


class Tasks(Protocol):
    """One agent's tasks, on behalf of one owner. The remote client and the hub both implement it."""

    async def card(self) -> Card: ...

    async def capabilities(self) -> Capabilities: ...

    def stream(self, request: Send) -> AsyncGenerator[StreamEvent]:
        """Run a turn: one message alone, or the task as it stood and then each update until it settles.

        Closing the stream only detaches from the task.
        """

    async def get(self, task_id: str) -> Task: ...

    async def list(self, query: Query) -> Page: ...

    async def cancel(self, task_id: str) -> Task:
        """Ask for the task to stop, and return it as it then is. Raises TaskNotCancelable on a refusal."""

    def watch(self, task_id: str) -> AsyncGenerator[StreamEvent]:
        """The task as it stands, then each update until it has settled."""


class BackendTurn(ABC):
    """One message to an agent, and the means to answer it. A user's function gets a `Turn`, which is built on it."""

    __slots__ = ("cause", "usage")

    #: The message, with how the caller wants it handled.
    request: Send
    task_id: str
    context_id: str
    owner: str
    #: Like `context_id`, but unique across owners, agents and databases.
    conversation: str
    #: The caller named the context, so there may have been turns in it before.
    context_chosen: bool
    #: 1 for a task's first turn, and higher, though not by one, for each later turn.
    number: int
    #: What `save` has kept for this task, and for its context.
    saved: Mapping[str, Any]
    context_saved: Mapping[str, Any]
    #: The counts to report with the turn's end.
    usage: Usage
    #: Why it failed, for the operator alone, where no exception says so.
    cause: str | None
    #: It has been stopped, and takes nothing more.
    over: bool

    @property
    def message(self) -> Message:
        return self.request.message

    @property
    def text(self) -> str:
        return self.request.message.text

    @property
    @abstractmethod
    def principal(self) -> Principal:
        """Who sent the message."""

    @property
    def is_answer(self) -> bool:
        """The message answers a question that an earlier turn of this task asked."""
        return self.number > 1

    @abstractmethod
    async def write(self, *content: Content, last: bool = False) -> None:
        """Add to the answer at once. Text continues the text so far, up to a piece that is `last`.

        A file or data is an artifact of its own.
        """

    @abstractmethod
    async def status(self, state: State | str, *content: Content) -> None:
        """Report progress with `working`. Any other state is how the turn ends when the agent returns."""

    @abstractmethod
    async def reply(self, content: Content | Message) -> None:
        """Answer with one message and complete. A caller that waits gets the message, not a task."""

    @abstractmethod
    async def emit(self, update: Update) -> None:
        """Report any update. The hub fills in ids and times. It waits only when the log is behind."""

    @abstractmethod
    async def ask(self, *content: Content, timeout: float | None = 600) -> Message | None:
        """Ask the caller and stay alive for the answer, or None after `timeout` seconds.

        The task fails if this process ends meanwhile, so prefer `status("input-required", ...)`.
        """

    @abstractmethod
    def steps(self, context: Context) -> StepLog:
        """Its children are admitted in this context, which is that of `run`."""

    @abstractmethod
    def end_text(self) -> None:
        """End the artifact that `write` is adding text to, if there is one."""

    @abstractmethod
    async def save(
        self, task: Mapping[str, Any] | None = None, *, context: Mapping[str, Any] | None = None, wait: bool = True
    ) -> None:
        """Keep JSON values for later turns of this task, or of this context.

        They are committed no later than the next update, and before this returns unless `wait` is false.
        """

    @abstractmethod
    async def saved_for(self, task_id: str) -> Mapping[str, Any]:
        """What was saved for another task of this owner and agent. Empty if there is none."""

    @abstractmethod
    async def task(self) -> Task:
        """This task as the log has it."""

    @abstractmethod
    async def history(self, characters: int | None = None) -> list[Message]:
        """The conversation before this turn's message, oldest first: all of it, or the latest whole turns that fit."""

    @abstractmethod
    async def card_of(self, name: str) -> Card | None:
        """Another agent's card, if this turn's owner may call it."""

    @abstractmethod
    async def agent_is_away(self, error: Error | None, *, overdue: bool = False) -> None:
        """Show that the task waits for an agent that gave this error or, with None, that it is back.

        Once that is `overdue`, a program that waits for the turn in this process gets the error. The turn goes on.
        """

    @abstractmethod
    def count_until(self, work: Awaitable[object]) -> None:
        """Name work that cannot be stopped. The turn counts toward its account's limit until that ends."""


class Traits(Value, frozen=True, kw_only=True):
    """What a hub must know of an agent before that is built."""

    #: `resume` can carry on a turn that has saved something.
    resumes: bool = False
    #: Its `run` and `resume` are our own code, and end as soon as they are canceled.
    stops_at_once: bool = False
    #: It may turn out to be `durable`.
    has_steps: bool = False
    #: The turns of one context run one at a time, in the order accepted. One that asks makes way meanwhile.
    in_order: bool = False
    #: Its conversations live on one machine's disk, and a turn that asks keeps its conversation to itself.
    host_bound: bool = False
    #: The most turns that a process may run at once. Others stay queued.
    concurrency: int | None = None
    #: A caller that waits gets what it wrote as one message, not as a task.
    replies_in_message: bool = False


class Agent(ABC):
    """What a backend implements."""

    #: `run` replays a turn that was begun before, from its steps.
    durable = False
    #: What its author can do about a turn that was interrupted.
    advice = ""

    @abstractmethod
    async def card(self) -> Card: ...

    async def extended_card(self) -> Card:
        """The card with whatever the agent shows only to callers that have signed in."""
        return await self.card()

    async def capabilities(self) -> Capabilities:
        """What the agent allows when a hub runs it."""
        return Capabilities(streaming=True, questions=False, durable_resume=False, cancel="firm")

    @abstractmethod
    async def run(self, turn: BackendTurn) -> None:
        """Answer the turn. Returning completes it, unless it reported another end; raising fails it.

        It raises `Undelivered` if the message certainly did not reach the agent. A question then stays open.
        """

    async def resume(self, turn: BackendTurn) -> None:
        """Carry on a turn whose process is gone, without doing any of its work twice."""
        raise NotImplementedError

    async def cancel(self, turn: BackendTurn) -> str | None:
        """Stop work that lives outside `run`, which is cancelled next. Raise if that work goes on.

        If it cannot tell whether the work stopped, it returns a remark for the task's status.
        """
        return None

    async def close(self) -> None:  # noqa: B027
        """Release connections and processes."""
