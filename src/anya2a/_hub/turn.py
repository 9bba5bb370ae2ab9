"""The turn that a backend is given."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.background import despite_faults
from anya2a._hub.events import snapshots
from anya2a._hub.events.journal import EVENT_WEIGHT, Journal, LeaseLost
from anya2a._hub.events.stamps import new_id, notice, placed, saying, stamped
from anya2a._hub.questions import Questions
from anya2a._hub.steps import Children, TurnSteps
from anya2a._hub.under_test import UnderTest
from anya2a._model import exact
from anya2a._model.access import Principal
from anya2a._model.card import Card
from anya2a._model.content import Artifact, Content, Message, TextPart, as_parts, checked_and_written
from anya2a._model.errors import BadReply, Error, NoCallersToken, TurnOver, UsageError
from anya2a._model.interfaces import BackendTurn
from anya2a._model.phases import Move, Phase
from anya2a._model.questions import question_in
from anya2a._model.stored import Record
from anya2a._model.task import PAUSED, SETTLED, ArtifactUpdate, Send, State, Status, StatusUpdate, Task, Update
from anya2a._model.transcript import latest_turns
from anya2a._model.usage import Usage, usage_in
from anya2a._store.log import Log
from anya2a._store.records import Claim, Context, Suspension, freeze, read_saved

_AWAY = "Waiting for the agent, which does not answer. The task goes on when it is back."
_OVERDUE = "Waiting for the agent, which still does not answer. The task goes on when it is back."
_NO_TOKEN = "Waiting for its caller's token. The task goes on when the caller next makes a request with a JWT."  # noqa: S105


class Services(Protocol):
    """What a turn needs of the hub that runs it."""

    log: Log
    under_test: UnderTest | None
    children_of: Callable[[Record, int | None], Children]

    async def wait_in_line(self, record: Record, place: int) -> None: ...

    async def conversation(
        self, principal: Principal, hosted: Hosted, context_id: str, enough: int | None = None
    ) -> list[Message]: ...


class LiveTurn(BackendTurn):
    # Past 30 attributes, each instance would have a whole dict of 1.6 kB.
    __slots__ = (
        "_context_body", "_hosted", "_journal", "_log", "_relayed_usage", "_services", "_spoke", "away",
        "context_chosen", "context_id", "context_saved", "conversation", "deadline", "excess", "has_saved",
        "is_check", "is_replay", "number", "on_suspend", "outcome", "over", "overdue", "own_steps", "owner",
        "questions", "record", "request", "saved", "sole_message", "task_id", "text_id", "unstoppable",
    )  # fmt: skip

    def __init__(self, services: Services, journal: Journal, hosted: Hosted, claim: Claim, request: Send) -> None:
        self.record = record = claim.record
        self.request = request
        self.task_id, self.context_id, self.owner = record.id, record.context_id, record.owner
        self.number = record.turn
        self.conversation = claim.context.conversation
        self.context_chosen = claim.context.stored
        self.saved = read_saved(claim.saved)
        self.context_saved = read_saved(claim.context.saved)
        self.usage, self.cause = {}, None
        self._relayed_usage: Usage = {}
        self._context_body = claim.context.saved
        self._services = services
        self._log = services.log
        self._journal = journal
        self._hosted = hosted
        self._spoke = False
        self.questions = Questions(services.log, journal, record)
        #: The artifact that `write` is adding text to.
        self.text_id: str | None = None
        #: None until the agent uses steps.
        self.own_steps: TurnSteps | None = None
        #: An earlier run may have stored steps. While they are only being checked, nothing is run or stored.
        self.is_replay = self.is_check = False
        #: Stops the run, and has the turn suspended.
        self.on_suspend: Callable[[Suspension | None], None] | None = None
        #: When the turn fails if it has not ended.
        own = None if hosted.deadline is None else record.started + round(hosted.deadline * 1000)
        self.deadline = min(own, record.deadline) if own and record.deadline else own or record.deadline
        #: How the agent said that the turn ends. It is stored when the agent returns.
        self.outcome: StatusUpdate | None = None
        #: The message that was the whole reply.
        self.sole_message: Message | None = None
        #: Set once the agent has said more than it may, whatever it then does with the error.
        self.excess: BadReply | None = None
        self.away = False
        #: Why the agent is away, once it has been for longer than a program would wait.
        self.overdue: Error | None = None
        self.unstoppable: list[Awaitable[object]] = []
        self.has_saved = False
        self.over = False

    @property
    def principal(self) -> Principal:
        return self.record.principal

    # What a backend does. Each method adds all that it is given before it first waits, so one commit holds it.

    async def write(self, *content: Content, last: bool = False) -> None:
        parts = as_parts(content)
        for position, part in enumerate(parts, 1):
            if not isinstance(part, TextPart):
                self._add(ArtifactUpdate(Artifact(new_id(), (part,), part.filename), last_chunk=True))
            elif part.text:
                append, closes = self.text_id is not None, last and position == len(parts)
                artifact = Artifact(self.text_id or new_id(), (part,))
                self._add(ArtifactUpdate(artifact, append, closes))
                self._continue_text(None if closes else artifact.id)
        if self._journal.behind:
            await self._journal.flush()

    async def status(self, state: State | str, *content: Content) -> None:
        allowed = (State.WORKING, *sorted(SETTLED))
        if state not in allowed:
            raise UsageError(f"{state!r} is not a state to report. Use one of: {', '.join(allowed)}.")
        await self.emit(StatusUpdate(Status(State(state), _message(content))))

    async def reply(self, content: Content | Message) -> None:
        message = content if isinstance(content, Message) else Message(as_parts([content]))
        message, alone = placed(message, self.record), not (self._spoke or self.is_answer or self.outcome)
        # Whoever reads the task instead finds the answer where answers are: in an artifact.
        artifact = Artifact(message.id, message.parts, extensions=message.extensions, metadata=message.metadata)
        for update in (ArtifactUpdate(artifact, last_chunk=True), message, saying(State.COMPLETED)):
            self._add(update)
        if alone:
            self.sole_message = replace(message, task_id=None)

    async def emit(self, update: Update) -> None:
        self._add(update)
        if self._journal.behind:
            await self._journal.flush()

    async def ask(self, *content: Content, timeout: float | None = 600) -> Message | None:
        message, questions = _message(content), self.questions
        async with questions.asking:
            await questions.take_answer()
            self._check_running()
            question = self.pose(message)
            try:
                await self._journal.flush()
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await questions.answered.wait()
                return await self.go_on(question)
            except asyncio.CancelledError:
                if not self.over:  # The code that asked has stopped waiting, and will go on.
                    await self.go_on(question)
                raise

    def steps(self, context: contextvars.Context) -> TurnSteps:
        self._check_running()
        if self.own_steps is None:
            children = self._services.children_of(self.record, self.deadline)
            self.own_steps = TurnSteps(self, self._log, self._journal, children, self._services.under_test, context)
        return self.own_steps

    def end_text(self) -> None:
        """Some clients show an artifact only once it is closed."""
        if self.text_id is not None:
            self._journal.add(ArtifactUpdate(Artifact(self.text_id, (TextPart(""),)), True, True))
            self._continue_text(None)

    async def save(
        self, task: Mapping[str, Any] | None = None, *, context: Mapping[str, Any] | None = None, wait: bool = True
    ) -> None:
        if context and self.questions.open:
            await self._read_context()  # Other turns of the context run while this one waits.
        self._check_running()
        if task:
            self.saved, body = checked_and_written({**self.saved, **task})
            self._journal.change().saved = body
            self.has_saved = True
        if context:
            # By its bytes, since the agent may have changed a list or a dict of `context_saved` in place.
            self.context_saved, body = checked_and_written({**self.context_saved, **context})
            if body != self._context_body:
                self._context_body = body
                self._journal.change().context = Context(self.conversation, body)
        if wait:
            await self._journal.flush()

    async def saved_for(self, task_id: str) -> Mapping[str, Any]:
        other = await despite_faults(partial(self._log.task, task_id))
        mine = other is not None and (other.owner, other.agent) == (self.owner, self.record.agent)
        return read_saved(await despite_faults(partial(self._log.saved, task_id))) if mine else {}

    async def task(self) -> Task:
        await self._journal.flush()
        record = await despite_faults(partial(self._log.task, self.task_id)) or self.record
        return await despite_faults(partial(snapshots.snapshot, self._log, record))

    async def history(self, characters: int | None = None) -> list[Message]:
        await self._journal.flush()
        enough = characters and characters + len(self.text)
        said = await despite_faults(
            partial(self._services.conversation, self.record.principal, self._hosted, self.context_id, enough)
        )
        mine = (self.task_id, self.message.id)
        said = said[: max((at for at, each in enumerate(said) if (each.task_id, each.id) == mine), default=len(said))]
        return said if characters is None else latest_turns(said, characters)

    async def card_of(self, name: str) -> Card | None:
        return await self._services.children_of(self.record, None).card_of(name)

    async def agent_is_away(self, error: Error | None, *, overdue: bool = False) -> None:
        before, self.away = (self.away, self.overdue is not None), error is not None
        self.overdue = error if overdue else None
        if before != (self.away, overdue):
            why = _NO_TOKEN if isinstance(error, NoCallersToken) else _OVERDUE if overdue else _AWAY
            await self.emit(notice(why) if error else saying(State.WORKING))

    def count_until(self, work: Awaitable[object]) -> None:
        self.unstoppable.append(work)

    # What the hub does

    def pose(self, message: Message | None) -> str:
        """Open a question for code that waits, and return its id."""
        self.end_text()
        change = self.questions.pose(StatusUpdate(Status(State.INPUT_REQUIRED, message)))
        change.leaves_line = not self._hosted.traits.host_bound
        return change.question or ""

    async def go_on(self, question: str | None) -> Message | None:
        """Close the question, and return its answer if one came. It is safe to call again after a cancel."""
        self.questions.close()
        if not self._hosted.traits.host_bound:
            await self._journal.flush()
            await self.wait_in_line()
        return await self.questions.take_answer(question)

    async def wait_in_line(self) -> None:
        """Wait for the turns of this context that were accepted earlier, and take in what they saved."""
        if self._hosted.traits.in_order:
            place = await despite_faults(partial(self._log.join_line, self.record))
            if place is None:
                raise LeaseLost
            await despite_faults(partial(self._services.wait_in_line, self.record, place))
            await self._read_context()

    def stop(self) -> None:
        """Take nothing more from the agent."""
        self.over, self.on_suspend = True, None
        if self.own_steps:
            self.own_steps.close()

    async def settle(self, outcome: StatusUpdate, *, undelivered: bool, cause: str | None) -> None:
        """End the turn, with the task either ended or waiting for an answer."""
        if self._journal.phase is Phase.SUSPENDED:
            self._journal.move(Move.CONTINUE)
        if self.questions.may_have_answer:
            await self.questions.take_answer()
        self.end_text()
        if self.usage:
            outcome = replace(outcome, metadata={"usage": self.usage, **(outcome.metadata or {})})
        if outcome.status.state in PAUSED:
            # A question that is restored keeps its id. Format 1 stored none, and numbered them as `pose` does.
            known_as = (question_in(outcome.metadata) or str(self.number - 1)) if undelivered else ""
            change = self.questions.pose(outcome, known_as)
        else:
            self._journal.add(stamped(outcome, self.record, self._log.now()))
            change = self._journal.move(Move.END)
        change.settles = change.leaves_line = True
        change.undelivered, change.cause = undelivered, cause
        if usage := self.usage or self._relayed_usage:
            change.usage = exact.dumps(usage)

    def suspend(self, suspension: Suspension | None) -> None:
        """Let go of a durable turn. With no suspension it was stopped in mid-run, and is due again at once."""
        journal, question = self._journal, self.questions.open
        only_sleeps = suspension is not None and not (question or suspension.children)
        if only_sleeps:  # An event tells the next in the context's line that it need wait no longer.
            journal.add(stamped(saying(State.WORKING), self.record, self._log.now()))
        change = journal.move(Move.WAIT) if journal.phase is Phase.RUNNING else journal.change()
        change.phase, change.question = journal.phase, question
        change.settles, change.suspension = True, suspension or Suspension(0)
        change.leaves_line |= only_sleeps
        change.progresses |= suspension is not None and self.record.crashes > 0

    def _add(self, update: Update) -> None:
        self._check_running()
        journal = self._journal
        if isinstance(update, ArtifactUpdate):
            self._spoke, self.sole_message = True, None
            if update.task_id or update.context_id or update.cursor:
                update = ArtifactUpdate(update.artifact, update.append, update.last_chunk, update.metadata)
            journal.add(update)
        elif isinstance(update, Message):
            journal.add(placed(update, self.record))
        elif not isinstance(update, StatusUpdate):
            raise UsageError(f"A {type(update).__name__} is not an update.")
        elif update.status.state in SETTLED:
            if update.status.message or update.metadata:
                journal.spent += len(freeze(update)[1])  # Checked now, while the agent can be told.
            self.outcome = self.outcome or update
        elif self.questions.open:
            journal.spent += len(freeze(update)[1]) + EVENT_WEIGHT
            self.questions.held_back.append(update)
        else:
            journal.add(stamped(update, self.record, self._log.now()))
        if update.metadata:
            self._relayed_usage = usage_in(update.metadata) or self._relayed_usage
        if journal.spent > self._hosted.max_reply and update is not self.outcome:
            self.excess = BadReply(f"The agent's reply is over the limit of {self._hosted.max_reply:,} bytes.")
            self._check_running()

    def _continue_text(self, text_id: str | None) -> None:
        if text_id != self.text_id:
            self.text_id = text_id
            if self.own_steps and self.record.durable and not self.over:
                self.own_steps.note_said("")

    async def _read_context(self) -> None:
        await self._journal.flush()
        self._context_body = await despite_faults(partial(self._log.context_saved, self.record))
        self.context_saved = read_saved(self._context_body)

    def _check_running(self) -> None:
        if self.excess:
            raise BadReply(self.excess.message)
        if self.over:
            raise TurnOver


def _message(content: tuple[Content, ...]) -> Message | None:
    return Message(as_parts(content)) if content else None
