"""The `Turn` that a backend is given."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from anya2a._hub import snapshots
from anya2a._hub.journal import Journal
from anya2a._hub.stamps import new_id, placed, saying, stamped
from anya2a._model import exact
from anya2a._model.content import Artifact, Content, Message, TextPart, as_parts, checked_json
from anya2a._model.errors import BadReply, Error, UsageError
from anya2a._model.interfaces import Tasks, Turn
from anya2a._model.task import SETTLED, ArtifactUpdate, Send, State, Status, StatusUpdate, Task, Update
from anya2a._model.transcript import latest_turns
from anya2a._store.log import Log
from anya2a._store.records import Claim, Context, Record, freeze, read_events, read_saved

#: Finds an agent by its name, for an owner.
Finder = Callable[[str, str], Awaitable[Tasks | None]]


class LiveTurn(Turn):
    def __init__(
        self,
        log: Log,
        journal: Journal,
        claim: Claim,
        request: Send,
        max_reply: int,
        find: Finder,
    ) -> None:
        record = claim.record
        self.request = request
        self.task_id, self.context_id, self.owner = record.id, record.context_id, record.owner
        self.number = record.turn
        self.conversation = claim.context.conversation
        self.context_chosen = claim.context.stored
        self.saved = read_saved(record.saved)
        self.context_saved = read_saved(claim.context.saved)
        self._log = log
        self._journal = journal
        self._record = record
        self._max_reply = max_reply
        self._find = find
        self._text_id: str | None = None  # The artifact that `write` is adding text to.
        self._spoke = False
        self._asking = asyncio.Lock()
        self._answered: asyncio.Event | None = None
        #: How the agent said that the turn ends. It is stored when the agent returns.
        self.outcome: StatusUpdate | None = None
        #: The message that was the whole reply.
        self.sole_message: Message | None = None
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

    def close_text(self) -> None:
        """Mark the end of the streamed text. Some clients show an artifact only once it is closed."""
        if self._text_id is not None:
            self._journal.add(ArtifactUpdate(Artifact(self._text_id, (TextPart(""),)), True, True))
            self._text_id = None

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
        if isinstance(update, ArtifactUpdate):
            self._spoke, self.sole_message = True, None
            if update.task_id or update.context_id or update.cursor:
                update = ArtifactUpdate(update.artifact, update.append, update.last_chunk, update.metadata)
        elif isinstance(update, Message):
            update = placed(update, self._record)
        elif not isinstance(update, StatusUpdate):
            raise UsageError(f"A {type(update).__name__} is not an update.")
        elif update.status.state in SETTLED:
            if update.status.message or update.metadata:
                self._journal.spent += len(freeze(update)[1])  # Checked now, while the agent can be told.
            self.outcome = self.outcome or update
            return
        else:
            update = self._stamped(update)
        self._journal.add(update)
        if self._journal.spent > self._max_reply:
            raise BadReply(f"The agent's reply is over the limit of {self._max_reply:,} bytes.")
        if self._journal.behind:
            await self._journal.flush()

    async def ask(self, *content: Content, timeout: float = 600) -> Message | None:
        async with self._asking:
            self._check_running()
            self._answered = asyncio.Event()
            self.close_text()
            self._journal.add(self._stamped(StatusUpdate(Status(State.INPUT_REQUIRED, _message(content)))))
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while not (await self._stored()).answer:
                        await self._answered.wait()
                        self._answered.clear()
            # No answer can be posted once this is committed, so one that beat the timeout is still found.
            self._journal.add(self._stamped(saying(State.WORKING)))
            body = (await self._stored()).answer
            if body is None:
                return None
            [answer] = read_events(b"[%b]" % body)
            self._journal.add(answer)
            self._journal.change().takes_answer = True
            return answer.message if isinstance(answer, Send) else None

    def notice_answer(self) -> None:
        if self._answered:
            self._answered.set()

    async def save(
        self, task: Mapping[str, Any] | None = None, *, context: Mapping[str, Any] | None = None, wait: bool = True
    ) -> None:
        self._check_running()
        if task:
            self.saved = checked_json({**self.saved, **task})
            self._journal.change().saved = exact.dumps(self.saved)
            self.has_saved = True
        if context and (merged := checked_json({**self.context_saved, **context})) != self.context_saved:
            self.context_saved = merged
            self._journal.change().context = Context(self.conversation, exact.dumps(merged))
        if wait:
            await self._journal.flush()

    async def saved_for(self, task_id: str) -> Mapping[str, Any]:
        other = await self._log.task(task_id)
        mine = other is not None and (other.owner, other.agent) == (self.owner, self._record.agent)
        return read_saved(other.saved) if other and mine else {}

    async def task(self) -> Task:
        return await snapshots.snapshot(self._log, await self._stored())

    async def history(self, characters: int | None = None) -> list[Message]:
        await self._journal.flush()
        enough = characters and characters + len(self.text)
        said = await snapshots.conversation(self._log, self.owner, self._record.agent, self.context_id, enough)
        mine = (self.task_id, self.message.id)
        said = said[: max((at for at, each in enumerate(said) if (each.task_id, each.id) == mine), default=len(said))]
        return said if characters is None else latest_turns(said, characters)

    async def agent(self, name: str) -> Tasks | None:
        return await self._find(name, self.owner)

    async def _stored(self) -> Record:
        await self._journal.flush()
        return await self._log.task(self.task_id) or self._record

    def _stamped(self, update: StatusUpdate) -> StatusUpdate:
        return stamped(update, self._record, self._log.now())

    def _check_running(self) -> None:
        if self.over:
            raise TurnOver("The turn is over, and can report nothing more.")


class TurnOver(Error):
    """An agent went on after its turn was stopped."""


def _message(content: tuple[Content, ...]) -> Message | None:
    return Message(as_parts(content)) if content else None
