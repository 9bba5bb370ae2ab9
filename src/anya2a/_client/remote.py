"""`Tasks` for an agent at a URL."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._client.follower import Follower, merged
from anya2a._client.link import Link, named
from anya2a._client.options import Options
from anya2a._client.progress import Progress
from anya2a._client.route import Replies
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, Error, Timeout, Unreachable
from anya2a._model.fold import Fold
from anya2a._model.task import (
    PAUSED,
    SETTLED,
    Page,
    Query,
    Send,
    State,
    Status,
    StatusUpdate,
    StreamEvent,
    Task,
    Update,
)
from anya2a._wire.call import Call, Op

#: Seconds to wait for more after a message. It should end its stream, but some agents stream messages as chunks.
_AFTER_MESSAGE = 2.0


class Remote:
    def __init__(self, options: Options) -> None:
        self.link = Link(options)

    async def aclose(self) -> None:
        await self.link.close()

    async def card(self) -> Card:
        return await self.link.card()

    async def capabilities(self) -> Capabilities:
        preset = self.link.options.preset
        return Capabilities(
            await self.link.streams(), preset.asks_questions, False, "advisory" if preset.cancels else "none"
        )

    async def get(self, task_id: str) -> Task:
        return await self.link.get(task_id)

    async def list(self, query: Query) -> Page:
        return await self.link.call(Call(Op.LIST, query=query), Page)

    async def cancel(self, task_id: str) -> Task:
        return await self.link.call(Call(Op.CANCEL, task_id), Task)

    async def send(self, request: Send) -> Task | Message:
        if not request.wait:
            result = (await self.link.open(Call(Op.SEND, send=_with_id(request)), None)).only()
            return result if isinstance(result, Task | Message) else await self.get(result.task_id)
        fold = None
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                if isinstance(event, Task):
                    fold = Fold(replace(event, history=(*event.history, request.message)))
                elif fold is not None:
                    fold.add(event)
                elif isinstance(event, Message):
                    return event
        assert fold is not None
        return fold.task()

    async def watch(self, task_id: str) -> AsyncGenerator[StreamEvent]:
        task = await self.get(task_id)
        yield task
        if task.status.state not in SETTLED:
            async with aclosing(self.follow(task)) as updates:
                async for update in updates:
                    yield update

    async def follow(self, known: Task) -> AsyncGenerator[Update]:
        """The updates that take a caller who has `known` to the end of the turn."""
        try:
            async with aclosing(Follower(self.link, Progress(known)).updates(None)) as updates:
                async for update in updates:
                    yield update
        except Error as error:
            error.task_id = known.id
            raise

    async def stream(self, request: Send, known: Task | None = None) -> AsyncGenerator[StreamEvent]:
        """For a follow-up, `known` is the task as the caller has it, with the agent's own paused status."""
        link, request = self.link, _with_id(request)
        message, question = request.message, None
        if message.task_id:
            known = known or await self._before_follow_up(message)
            question = known.status if known.status.state in PAUSED else None
            request = replace(request, message=replace(message, context_id=message.context_id or known.context_id))
            known = replace(known, status=Status(State.WORKING), history=(*known.history, *_said(known)))
        elif (await link.best_route()).dialect.codec.client_names_tasks:
            # We choose the ids, so they can be shown, and stored, before the message leaves.
            request = named(request)
            known = Task(request.task_name or "", request.message.context_id or "", Status(State.SUBMITTED))
        if known:
            yield known
        replies, doubt = None, None
        try:
            try:
                # Not waiting shows a new task's id early. Once that is known, waiting spares the polls.
                blocking = link.options.blocking
                call = Call(
                    Op.SEND if blocking else Op.STREAM, send=replace(request, wait=blocking or known is not None)
                )
                replies = await link.open(call, link.options.timeout)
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
                yield known
            follower = Follower(link, Progress(known, question), messages, doubt)
            async with aclosing(follower.updates(replies)) as updates:
                async for update in updates:
                    yield update
        except Error as error:
            error.task_id = message.task_id or (known.id if known and not error.unsent else None)
            raise
        finally:
            if replies:
                replies.close()

    async def _before_follow_up(self, message: Message) -> Task:
        """What the task holds already, so that none of it is taken for the answer."""
        task_id = message.task_id or ""
        try:
            return await self.get(task_id)
        except AgentError:  # The send will say whether it matters. Some agents have no get.
            return Task(task_id, message.context_id or "", Status(State.UNKNOWN))


def _with_id(request: Send) -> Send:
    return request if request.message.id else replace(request, message=replace(request.message, id=str(uuid.uuid4())))


def _said(task: Task) -> tuple[Message, ...]:
    return (task.status.message,) if task.status.message else ()


async def _leading_messages(replies: Replies) -> tuple[list[Message], StreamEvent | None]:
    """Take the messages that a reply begins with, and look at the event after them."""
    messages = []
    while isinstance(event := replies.peek(), Message):
        messages.append(event)
        with suppress(Timeout):
            await replies.read_ahead(_AFTER_MESSAGE, idle=True)
    return messages, replies.peek()
