"""Follow one turn of a remote task to its end, whatever happens to the connections.

After a stream breaks, the rest comes from a new subscription or from polling. The message is never sent again here.
The status that ends the turn is always the last update, even where the agent sent content after it.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._client.calls.link import Link
from anya2a._client.calls.route import Idle, Replies
from anya2a._client.follow.outage import Outage
from anya2a._client.follow.progress import Progress
from anya2a._model import habits
from anya2a._model.content import Artifact, Message
from anya2a._model.errors import AgentError, BadReply, Error, NoCallersToken, TaskNotFound, Timeout, Unreachable
from anya2a._model.marks import is_reasoning, is_token
from anya2a._model.task import SETTLED, ArtifactUpdate, State, Status, StatusUpdate, StreamEvent, Task, Update
from anya2a._wire.call import Call, Op

#: Seconds between polls. They start short, since most tasks end at once, and grow so that a long one costs little.
_FIRST_POLL, _POLL_GROWTH, _LONGEST_POLL = 0.02, 1.5, 2.0
#: Seconds for an agent to move on from a question that we answered, before we take it as asked again.
#: An unchanged timestamp is good evidence that it has yet to look. Without one there is little.
_STALE_WAIT, _STALE_WAIT_UNDATED = 10.0, 1.0
#: Seconds for an answer that may follow the closing status to come in the stream, and then from a get.
_LATE_WAIT, _LATE_GET = 1.0, 5.0


class Follower:
    def __init__(
        self, link: Link, progress: Progress, outage: Outage, said: Sequence[Message] = (), doubt: Error | None = None
    ) -> None:
        self._link = link
        self._progress = progress
        #: The break that left it unknown whether the agent got the message.
        self._doubt = doubt
        self._said = said
        #: Nothing has followed the last message. If the stream ends there, so does the turn.
        self._ends_in_message = False
        #: A message that came alone. It is held back, since it may turn out to be the closing one.
        self._held_message: Message | None = None
        self._outage = outage
        self._resubscribes = True

    async def updates(self, replies: Replies | None) -> AsyncGenerator[list[Update]]:
        """What `replies` brings, then whatever else it takes to reach the end of the turn."""
        progress = self._progress
        for message in self._said:
            yield self._hear(message)
        if replies is not None:
            try:
                async with aclosing(self._read(replies)) as batches:
                    async for updates in batches:
                        yield updates
            except Unreachable:
                self._ends_in_message, self._held_message = False, None
            else:
                if (pause := progress.tentative) and not progress.is_stale(pause.status):
                    progress.outcome = pause  # The agent ended its stream there after all.
            self._resubscribes = replies.streamed
            if replies.streamed and progress.task_id and progress.lacks_answer:
                yield await self._stored_answer()
        if progress.outcome is None and not progress.task_id:
            raise BadReply("The agent left its task unfinished, and gave no id to ask after it with.")
        began, delay = time.monotonic(), _FIRST_POLL
        if progress.outcome is None and replies is not None and not replies.streamed:
            await asyncio.sleep(delay)
        while progress.outcome is None:
            try:
                if subscription := await self._resubscribe():
                    async with aclosing(self._read(subscription, joined=subscription.ahead)) as batches:
                        async for updates in batches:
                            yield updates
                            if progress.tentative:
                                break
                # Even after a subscription that ended well, since nothing else vouches for the join.
                yield await self._poll()
            except (Unreachable, Timeout, AgentError) as error:
                await self._read_failed(error)
            pause = None if progress.outcome else progress.tentative
            if pause and time.monotonic() - began > (_STALE_WAIT if pause.status.timestamp else _STALE_WAIT_UNDATED):
                if self._doubt:
                    raise self._doubt
                progress.outcome = pause
            if progress.outcome is None:
                await asyncio.sleep(delay := min(delay * _POLL_GROWTH, _LONGEST_POLL))
        yield [progress.outcome]

    async def _read(self, replies: Replies, joined: StreamEvent | None = None) -> AsyncGenerator[list[Update]]:
        """`joined` is the snapshot that a subscription opens with."""
        progress, opening = self._progress, replies.streamed
        try:
            while progress.outcome is None:
                try:
                    event = await replies.next(self._link.options.patience)
                except Timeout as silence:
                    if await self._stream_is_dead(silence):
                        raise Unreachable(silence.message) from silence
                    continue
                if event is None:
                    return
                if self._outage.since:
                    await self._outage.ended()
                if type(joined) is Task and isinstance(event, ArtifactUpdate):
                    if _may_repeat(joined, event.artifact):
                        return  # A poll settles it, and the next subscription may join cleanly.
                    joined = None
                updates = self._take(event, opening)
                opening = opening and isinstance(event, Message)
                try:  # What came in one read is passed on together.
                    while not (opening or joined or progress.outcome or progress.tentative) and (
                        event := replies.take()
                    ):
                        updates += self._take(event, False)
                except Error:
                    yield updates
                    raise
                if updates:
                    yield updates
            if replies.streamed and progress.may_add:
                with suppress(Error):
                    while late := await replies.next(_LATE_WAIT):
                        yield self._late(late)
                        if isinstance(late, StatusUpdate) and not late.provisional:
                            break
        finally:
            if replies.streamed and replies.parser.ill_formed:
                self._link.habits[habits.FRAMING] = None
            replies.close(nearly_over=progress.outcome is not None)

    def _take(self, event: StreamEvent, opening: bool) -> list[Update]:
        progress = self._progress
        if isinstance(event, Message):
            return self._hear(event)
        updates = self._hear(event) if self._ends_in_message else []
        if isinstance(event, Task):
            # The answer to a follow-up may open with the task as it stood, still paused.
            return updates + progress.snapshot(event, provisional=opening and progress.question is not None)
        return updates + progress.update(event)

    def _hear(self, event: StreamEvent) -> list[Update]:
        """The messages that can be passed on, now that this event has come."""
        messages, self._held_message = [self._held_message] if self._held_message else [], None
        if isinstance(event, Message):
            if self._ends_in_message or is_token(event) or is_reasoning(event):
                messages.append(event)
            else:
                self._held_message = event
        self._ends_in_message = isinstance(event, Message)
        return [self._progress.heard(message) for message in messages]

    def _late(self, event: StreamEvent) -> list[Update]:
        """The content in what comes after the closing status."""
        progress = self._progress
        if isinstance(event, StatusUpdate):
            return []
        if isinstance(event, Task):
            updates = progress.content(event)
            if progress.outcome and progress.lacks_answer and event.status.state is State.COMPLETED:
                progress.outcome = replace(progress.outcome, status=event.status)
        else:
            updates = [progress.heard(event)] if isinstance(event, Message) else progress.update(event)
        if updates:
            self._link.habits[habits.LATE] = None
        return updates

    async def _stored_answer(self) -> list[Update]:
        """The turn has ended well, so nothing that goes wrong here may spoil it."""
        with suppress(Error, TimeoutError):
            async with asyncio.timeout(_LATE_GET):
                return self._late(await self._link.get(self._progress.task_id))
        return []

    async def _stream_is_dead(self, silence: Timeout) -> bool:
        """Tell a slow agent from a dead connection. Some agents abort their work if a live one is dropped."""
        try:
            task = await self._link.get(self._progress.task_id)
        except Error as error:
            cannot_tell = isinstance(error, AgentError) and self._link.options.timeout is None
            if cannot_tell or isinstance(silence, Idle) or isinstance(error, NoCallersToken):
                return False
            if self._outage.persistent and not isinstance(error, AgentError):
                return True
            raise silence from None
        return task.status.state in SETTLED or self._progress.is_behind(task)

    async def _read_failed(self, error: Error) -> None:
        """Return if the turn has its outcome all the same, or when it is time to try again."""
        if self._ends_in_message or self._progress.outcome:
            self._progress.outcome = self._progress.outcome or self._conclusion()
            return
        error.unsent = False  # It was a read that failed. The message had gone.
        if isinstance(error, TaskNotFound) and self._doubt:
            raise self._doubt from error
        missed = isinstance(error, TaskNotFound) and self._link.options.platform.gets_miss
        if not (missed or self._outage.may_pass(error)):
            raise error
        await self._outage.goes_on(error)

    async def _resubscribe(self) -> Replies | None:
        """A subscription that can be joined to what the caller has."""
        link, progress = self._link, self._progress
        unsure = self._ends_in_message or self._doubt or progress.tentative
        if unsure or not (self._resubscribes and await link.resubscribes()):
            return None
        try:
            replies = await link.open(Call(Op.SUBSCRIBE, progress.task_id), link.options.patience)
        except (AgentError, Timeout):
            self._resubscribes = False  # Often because the task has just ended.
            return None
        # Without a snapshot to start from, there is no telling where the subscription's chunks begin.
        if isinstance(replies.ahead, Task) and not progress.is_ahead(replies.ahead):
            return replies
        replies.close()
        self._resubscribes = isinstance(replies.ahead, Task)
        return None

    async def _poll(self) -> list[Update]:
        progress = self._progress
        task = await self._link.get(progress.task_id)
        if self._outage.since and task.status.state is not State.UNKNOWN:
            await self._outage.ended()
        if progress.outcome:
            return progress.content(task) if task.status.state in SETTLED else []
        updates = progress.snapshot(task)
        if self._ends_in_message:
            if progress.outcome is None or progress.outcome.status.message is None:
                state = progress.outcome.status.state if progress.outcome else State.COMPLETED
                progress.outcome = self._conclusion(state)
        elif task.status.state is State.UNKNOWN:
            said = task.status.message
            raise AgentError(said.text if said else "The agent has lost track of the task.")
        if not progress.tentative:
            self._doubt = None
        return updates

    def _conclusion(self, state: State = State.COMPLETED) -> StatusUpdate:
        task_id, context_id = self._progress.task_id, self._progress.context_id
        return StatusUpdate(Status(state, self._held_message), task_id=task_id, context_id=context_id)


def _may_repeat(snapshot: Task, chunk: Artifact) -> bool:
    """a2a-sdk 1.4.1 often follows a subscription's snapshot with chunks that are in it."""
    held = next((artifact.parts for artifact in snapshot.artifacts if artifact.id == chunk.id), ())
    return all(part in held for part in chunk.parts)
