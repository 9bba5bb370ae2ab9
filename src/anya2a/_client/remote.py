"""`Tasks` for an agent at a URL.

An error has `unsent` set only if the agent certainly did not take the message. A broken connection that leaves this
in doubt reaches the caller as `OutcomeUnknown`.
"""

import asyncio
import itertools
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._client.calls.link import Link, named
from anya2a._client.calls.route import Replies
from anya2a._client.follow.follower import Follower
from anya2a._client.follow.outage import Outage
from anya2a._client.follow.progress import Progress
from anya2a._client.http import retry
from anya2a._client.options import Options
from anya2a._client.recent import Recent
from anya2a._model.card import Capabilities
from anya2a._model.content import Message
from anya2a._model.draft import merged
from anya2a._model.errors import AgentError, Error, OutcomeUnknown, TaskEnded, Timeout, Unreachable
from anya2a._model.task import (
    PAUSED,
    SETTLED,
    TERMINAL,
    Page,
    Query,
    Send,
    State,
    Status,
    StatusUpdate,
    StreamEvent,
    Task,
)
from anya2a._wire.call import Call, Op, with_message

#: Seconds to wait for more after a message. It should end its stream, but some agents stream messages as chunks.
_AFTER_MESSAGE = 2.0
_REMEMBERED_QUESTIONS = 1024  # More than one program will have open. Past that, the caller must name the context.


class Remote(Link):
    """Adds whole turns to the single calls of `Link`."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._paused_in = Recent[str](_REMEMBERED_QUESTIONS)  # The contexts of paused tasks, for agents with no get.

    async def capabilities(self) -> Capabilities:
        platform = self.options.platform
        return Capabilities(
            streaming=await self.streams(),
            questions=platform.asks_questions,
            durable_resume=False,
            cancel="advisory" if platform.cancels else "none",
        )

    async def list(self, query: Query) -> Page:
        return await self.call(Call(Op.LIST, query=query), Page)

    async def cancel(self, task_id: str) -> Task:
        return await self.call(Call(Op.CANCEL, task_id), Task)

    async def watch(self, task_id: str) -> AsyncGenerator[StreamEvent]:
        task = await self.get(task_id)
        yield task
        if task.status.state not in SETTLED:
            async with aclosing(self.follow(task, Outage(self.options.patience))) as updates:
                async for update in updates:
                    yield update

    async def follow(self, known: Task, outage: Outage) -> AsyncGenerator[StreamEvent]:
        """The updates that take a caller who has `known` to the end of the turn."""
        try:
            async with aclosing(Follower(self, Progress(known), outage).updates(None)) as batches:
                async for updates in batches:
                    for update in updates:
                        yield update
        except Error as error:
            error.task_id = known.id
            raise

    async def stream(
        self, request: Send, known: Task | None = None, outage: Outage | None = None
    ) -> AsyncGenerator[StreamEvent]:
        """For a follow-up, `known` is the task as the caller has it, with the agent's own paused status."""
        outage = outage or Outage(self.options.patience)
        if request.message.task_id and not request.message.context_id:
            request = with_message(request, context_id=self._paused_in.get(request.message.task_id) or None)
        # An answer that may be a repeat has its reply in the task already. Only the agent knows where that begins.
        if request.message.task_id and known is None and not (request.key and await self.honours_keys()):
            request, known = await self._before_follow_up(request)
        request = _with_ids(request)
        message, question = request.message, None
        if known:
            question = known.status if known.status.state in PAUSED else None
            request = with_message(request, context_id=message.context_id or known.context_id)
            history = tuple(filter(None, (*known.history, known.status.message)))
            known = replace(known, status=Status(State.WORKING), history=history)
        elif not message.task_id and (await self.best_route()).dialect.codec.client_names_tasks:
            # We choose the ids, so they can be shown, and stored, before the message leaves.
            request = named(request)
            known = Task(request.task_name or "", request.message.context_id or "", Status(State.SUBMITTED))
        if known:
            yield _having(known, message)
        replies, doubt = None, None
        try:
            try:
                # Not waiting shows a new task's id early. Once that is known, waiting spares the polls.
                send = replace(request, wait=self.options.blocking or known is not None)
                replies = await self._deliver(Call(Op.SEND if self.options.blocking else Op.STREAM, send=send), outage)
            except Unreachable as error:
                if error.unsent or known is None:
                    raise
                doubt = error
            messages, first = await _leading_messages(replies) if replies else ([], None)
            if messages and first is None and not message.task_id:
                reply = merged(messages)
                yield StatusUpdate(Status(State.COMPLETED, reply), None, known.id, known.context_id) if known else reply
                return
            task_id = first and (first.id if isinstance(first, Task) else first.task_id)
            if known is None or (task_id and task_id != known.id):
                context_id = (first and first.context_id) or request.message.context_id or ""
                known = Task(task_id or "", context_id, Status(State.SUBMITTED))
                if message.task_id == task_id and isinstance(first, Task) and replies and replies.streamed:
                    known = replace(first, status=Status(State.WORKING))
                yield _having(known, message)
            progress, first = Progress(known, question), None  # A stream may stay open for days.
            async with aclosing(Follower(self, progress, outage, messages, doubt).updates(replies)) as batches:
                async for updates in batches:
                    if progress.outcome and progress.outcome.status.state in PAUSED:
                        self._paused_in[known.id] = known.context_id
                    for update in updates:
                        yield update
        except Error as error:
            error.task_id = message.task_id or (known.id if known and not error.unsent else None)
            if error.unsent or isinstance(error, OutcomeUnknown) or not isinstance(error, Unreachable):
                raise error from error.__cause__
            # A caller who hears that an agent could not be reached will send again, so only a sure case may say that.
            why = f"Outcome unknown: the agent may have acted on the message. {error.message}"
            raise OutcomeUnknown(why, task_id=error.task_id) from error.__cause__
        finally:
            if replies:
                replies.close()

    async def _deliver(self, call: Call, outage: Outage) -> Replies:
        """Send a message. If the connection breaks, it is sent again only to an agent that will know it by its key."""
        policy = self.options.retry
        for resends in itertools.count():
            try:
                replies = await self.open(call, self.options.timeout)
                break
            except Error as error:
                error.unsent &= not resends
                in_doubt = isinstance(error, Unreachable) and not error.unsent
                if not (in_doubt and await self.honours_keys() and (outage.persistent or resends < policy.count)):
                    raise
                if resends >= policy.count:
                    await outage.goes_on(error)
            await asyncio.sleep(retry.delay(policy, min(resends, policy.count)))
        if outage.since:
            await outage.ended()
        return replies

    async def _before_follow_up(self, request: Send) -> tuple[Send, Task | None]:
        """What the task holds already, so that none of it is taken for the answer."""
        message, task_id = request.message, request.message.task_id or ""
        try:
            task = await self.get(task_id)
        except AgentError:  # The send will say whether it matters. Some agents have no get.
            return request, Task(task_id, message.context_id or "", Status(State.UNKNOWN))
        except Error as error:
            error.unsent, error.task_id = True, task_id
            raise
        if task.status.state not in TERMINAL:
            return request, task
        if not (await self.best_route()).dialect.codec.client_names_tasks:
            raise TaskEnded(task_id, task.status.state, task.context_id)
        # In A2A 0.1, a message to a task that has ended goes on with its conversation.
        return with_message(request, task_id=None, context_id=message.context_id or task.context_id or None), None


def _having(task: Task, message: Message) -> Task:
    """With the message in its history, by which a reader knows an echo of it."""
    has_it = task.history and any(each.id == message.id for each in task.history)
    return task if has_it else replace(task, history=(*task.history, message))


def _with_ids(request: Send) -> Send:
    if request.message.id and request.key:
        return request
    minted = str(uuid.uuid4())
    return replace(with_message(request, id=request.message.id or minted), key=request.key or minted)


async def _leading_messages(replies: Replies) -> tuple[list[Message], StreamEvent | None]:
    """Take the messages that a reply begins with, and look at the event after them."""
    messages = []
    while isinstance(replies.ahead, Message):
        messages.append(replies.ahead)
        replies.ahead = None
        with suppress(Timeout):
            replies.ahead = await replies.next(_AFTER_MESSAGE)
    return messages, replies.ahead
