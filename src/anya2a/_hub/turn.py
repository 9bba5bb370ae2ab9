"""The `Turn` that a backend is given.

Every question is posed in one way, whether the code that asks waits for the answer or returns. An answer for code
that waits is left in the task's inbox, and can be left there only while its question is open. So the inbox is read
once the question's closing is committed: an answer that came in time is found, and none is kept for a later question.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, cast

from msgspec.structs import replace

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.background import despite_faults
from anya2a._hub.events import snapshots
from anya2a._hub.events.journal import EVENT_WEIGHT, Journal, LeaseLost
from anya2a._hub.events.stamps import new_id, notice, placed, saying, stamped
from anya2a._model.access import Principal
from anya2a._model.content import Artifact, Content, Message, TextPart, as_parts, checked_and_written
from anya2a._model.errors import BadReply, Error, UsageError
from anya2a._model.interfaces import Tasks, Turn
from anya2a._model.phases import Move, Phase
from anya2a._model.questions import question_in, with_question
from anya2a._model.stored import Record
from anya2a._model.task import PAUSED, SETTLED, ArtifactUpdate, Send, State, Status, StatusUpdate, Task, Update
from anya2a._model.transcript import latest_turns
from anya2a._store.log import Log
from anya2a._store.records import Append, Claim, Context, freeze, read_events, read_saved

_AWAY = "Waiting for the agent, which does not answer. The task goes on when it is back."
_OVERDUE = "Waiting for the agent, which still does not answer. The task goes on when it is back."


class Services(Protocol):
    """What a turn needs of the hub that runs it."""

    log: Log
    find: Callable[[str, Principal], Awaitable[Tasks | None]]

    async def wait_in_line(self, record: Record, place: int) -> None: ...

    async def conversation(
        self, principal: Principal, hosted: Hosted, context_id: str, enough: int | None = None
    ) -> list[Message]: ...


class LiveTurn(Turn):
    def __init__(self, services: Services, journal: Journal, hosted: Hosted, claim: Claim, request: Send) -> None:
        record = claim.record
        self.request = request
        self.task_id, self.context_id, self.owner = record.id, record.context_id, record.owner
        self.number = record.turn
        self.conversation = claim.context.conversation
        self.context_chosen = claim.context.stored
        self.saved = read_saved(claim.saved)
        self.context_saved = read_saved(claim.context.saved)
        self._context_body = claim.context.saved
        self._services = services
        self._log = services.log
        self._journal = journal
        self._hosted = hosted
        self._record = record
        self._text_id: str | None = None  # The artifact that `write` is adding text to.
        self._spoke = False
        self._asking = asyncio.Lock()
        self._answered: asyncio.Event | None = None
        #: The question whose answer may be in the inbox. A turn that is taken over may inherit one.
        self._asked = record.question or ("" if record.answered else None)
        self._held_back: list[StatusUpdate] = []  # Progress, which would hide the question that is open.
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

    async def write(self, *content: Content, last: bool = False) -> None:
        parts = as_parts(content)
        for position, part in enumerate(parts, 1):
            if not isinstance(part, TextPart):
                await self.emit(ArtifactUpdate(Artifact(new_id(), (part,), part.filename), last_chunk=True))
            elif part.text:
                append, closes = self._text_id is not None, last and position == len(parts)
                artifact = Artifact(self._text_id or new_id(), (part,))
                self._text_id = None if closes else artifact.id
                await self.emit(ArtifactUpdate(artifact, append, closes))

    async def status(self, state: State | str, *content: Content) -> None:
        allowed = (State.WORKING, *sorted(SETTLED))
        if state not in allowed:
            raise UsageError(f"{state!r} is not a state to report. Use one of: {', '.join(allowed)}.")
        await self.emit(StatusUpdate(Status(State(state), _message(content))))

    async def reply(self, content: Content | Message) -> None:
        message = content if isinstance(content, Message) else Message(as_parts([content]))
        message, alone = placed(message, self._record), not (self._spoke or self.is_answer or self.outcome)
        # Whoever reads the task instead finds the answer where answers are: in an artifact.
        artifact = Artifact(message.id, message.parts, extensions=message.extensions, metadata=message.metadata)
        await self.emit(ArtifactUpdate(artifact, last_chunk=True))
        await self.emit(message)
        await self.status(State.COMPLETED)
        if alone:
            self.sole_message = replace(message, task_id=None)

    async def emit(self, update: Update) -> None:
        self._check_running()
        journal = self._journal
        if isinstance(update, ArtifactUpdate):
            self._spoke, self.sole_message = True, None
            if update.task_id or update.context_id or update.cursor:
                update = ArtifactUpdate(update.artifact, update.append, update.last_chunk, update.metadata)
            journal.add(update)
        elif isinstance(update, Message):
            journal.add(placed(update, self._record))
        elif not isinstance(update, StatusUpdate):
            raise UsageError(f"A {type(update).__name__} is not an update.")
        elif update.status.state in SETTLED:
            if update.status.message or update.metadata:
                journal.spent += len(freeze(update)[1])  # Checked now, while the agent can be told.
            self.outcome = self.outcome or update
            return
        elif journal.phase is Phase.SUSPENDED:
            journal.spent += len(freeze(update)[1]) + EVENT_WEIGHT
            self._held_back.append(update)
        else:
            journal.add(self._stamped(update))
        if journal.spent > self._hosted.max_reply:
            self.excess = BadReply(f"The agent's reply is over the limit of {self._hosted.max_reply:,} bytes.")
            self._check_running()
        if journal.behind:
            await journal.flush()

    async def ask(self, *content: Content, timeout: float = 600) -> Message | None:
        question = StatusUpdate(Status(State.INPUT_REQUIRED, _message(content)))
        async with self._asking:
            await self._take_answer()
            self._check_running()
            self._answered = asyncio.Event()
            change = self._pose(question)
            self._asked, change.leaves_line = change.question, not self._hosted.traits.host_bound
            try:
                await self._journal.flush()
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await self._answered.wait()
                return await self._go_on()
            except asyncio.CancelledError:
                if not self.over:  # The code that asked has stopped waiting, and will go on.
                    await self._go_on()
                raise

    def notice_answer(self, question: str | None) -> None:
        if self._answered and question == self._asked:
            self._answered.set()

    async def wait_in_line(self) -> None:
        """Wait for the turns of this context that were accepted earlier, and take in what they saved."""
        if self._hosted.traits.in_order:
            place = await despite_faults(partial(self._log.join_line, self._record))
            if place is None:
                raise LeaseLost
            await despite_faults(partial(self._services.wait_in_line, self._record, place))
            await self._read_context()

    async def settle(self, outcome: StatusUpdate, *, undelivered: bool) -> None:
        """End the turn, with the task either ended or waiting for an answer."""
        if self._journal.phase is Phase.SUSPENDED:
            self._journal.move(Move.CONTINUE)
        await self._take_answer()
        if outcome.status.state in PAUSED:
            # A question that is restored keeps its id. Format 1 stored none, and numbered them as `_pose` does.
            change = self._pose(outcome, (question_in(outcome.metadata) or str(self.number - 1)) if undelivered else "")
        else:
            self._close_text()
            self._journal.add(self._stamped(outcome))
            change = self._journal.move(Move.END)
        change.settles = change.leaves_line = True
        change.undelivered = undelivered

    async def save(
        self, task: Mapping[str, Any] | None = None, *, context: Mapping[str, Any] | None = None, wait: bool = True
    ) -> None:
        if context and self._journal.phase is Phase.SUSPENDED:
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
        mine = other is not None and (other.owner, other.agent) == (self.owner, self._record.agent)
        return read_saved(await despite_faults(partial(self._log.saved, task_id))) if mine else {}

    async def task(self) -> Task:
        await self._journal.flush()
        record = await despite_faults(partial(self._log.task, self.task_id)) or self._record
        return await despite_faults(partial(snapshots.snapshot, self._log, record))

    async def history(self, characters: int | None = None) -> list[Message]:
        await self._journal.flush()
        enough = characters and characters + len(self.text)
        said = await despite_faults(
            partial(self._services.conversation, self._record.principal, self._hosted, self.context_id, enough)
        )
        mine = (self.task_id, self.message.id)
        said = said[: max((at for at, each in enumerate(said) if (each.task_id, each.id) == mine), default=len(said))]
        return said if characters is None else latest_turns(said, characters)

    async def agent(self, name: str) -> Tasks | None:
        return await self._services.find(name, self._record.principal)

    async def agent_is_away(self, error: Error | None, *, overdue: bool = False) -> None:
        before, self.away = (self.away, self.overdue is not None), error is not None
        self.overdue = error if overdue else None
        if before != (self.away, overdue):
            await self.emit(notice(_OVERDUE if overdue else _AWAY) if error else saying(State.WORKING))

    def count_until(self, work: Awaitable[object]) -> None:
        self.unstoppable.append(work)

    def _pose(self, question: StatusUpdate, known_as: str = "") -> Append:
        """A new question's id is the number of its event, so no two of a task's are alike."""
        self._close_text()
        question_id = known_as or str(self._journal.head + 1)
        self._journal.add(self._stamped(replace(question, metadata=with_question(question.metadata, question_id))))
        return self._journal.move(Move.ASK, question_id)

    async def _go_on(self) -> Message | None:
        """Close the question, and return its answer if one came. It is safe to call again after a cancel."""
        if self._journal.phase is Phase.SUSPENDED:
            held_back, self._held_back = self._held_back, []
            for update in (*held_back, saying(State.WORKING)):
                self._journal.add(self._stamped(update))
            self._journal.move(Move.CONTINUE).opening = self._journal.head
        answer = await self._take_answer()
        if not self._hosted.traits.host_bound:
            await self.wait_in_line()
        return answer

    async def _take_answer(self) -> Message | None:
        if self._asked is None:
            return None
        await self._journal.flush()
        posted = await despite_faults(partial(self._log.posted_answer, self.task_id))
        asked, self._asked = self._asked, None
        if posted is None or asked is None:
            return None
        [answer] = read_events(b"[%b]" % posted[1])
        self._journal.add(answer)
        self._journal.change().takes_answer = True
        return cast(Send, answer).message if posted[0] == asked else None

    async def _read_context(self) -> None:
        await self._journal.flush()
        self._context_body = await despite_faults(partial(self._log.context_saved, self._record))
        self.context_saved = read_saved(self._context_body)

    def _close_text(self) -> None:
        """Mark the end of the streamed text. Some clients show an artifact only once it is closed."""
        if self._text_id is not None:
            self._journal.add(ArtifactUpdate(Artifact(self._text_id, (TextPart(""),)), True, True))
            self._text_id = None

    def _stamped(self, update: StatusUpdate) -> StatusUpdate:
        return stamped(update, self._record, self._log.now())

    def _check_running(self) -> None:
        if self.excess:
            raise BadReply(self.excess.message)
        if self.over:
            raise TurnOver("The turn is over, and can report nothing more.")


class TurnOver(Error):
    """An agent went on after its turn was stopped."""


def _message(content: tuple[Content, ...]) -> Message | None:
    return Message(as_parts(content)) if content else None
