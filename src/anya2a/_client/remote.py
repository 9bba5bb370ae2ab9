"""`Tasks` for an agent at a URL."""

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
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message
from anya2a._model.draft import merged
from anya2a._model.errors import AgentError, Error, OutcomeUnknown, Timeout, Unreachable, already_ended
from anya2a._model.fold import Fold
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
            try:
                result = (await self._deliver(Call(Op.SEND, send=_with_ids(request)), None, self._outage())).only()
            except Error as error:
                raise _as_told(error) from None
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

    async def follow(self, known: Task, outage: Outage | None = None) -> AsyncGenerator[Update]:
        """The updates that take a caller who has `known` to the end of the turn."""
        try:
            async with aclosing(
                Follower(self.link, Progress(known), outage or self._outage()).updates(None)
            ) as updates:
                async for update in updates:
                    yield update
        except Error as error:
            error.task_id = known.id
            raise

    async def stream(
        self, request: Send, known: Task | None = None, outage: Outage | None = None
    ) -> AsyncGenerator[StreamEvent]:
        """For a follow-up, `known` is the task as the caller has it, with the agent's own paused status."""
        link, outage = self.link, outage or self._outage()
        # An answer that may be a repeat has its reply in the task already. Only the agent knows where that begins.
        if request.message.task_id and known is None and not (request.key and await link.honours_keys()):
            request, known = await self._before_follow_up(request)
        request = _with_ids(request)
        message, question = request.message, None
        if known:
            question = known.status if known.status.state in PAUSED else None
            request = replace(request, message=replace(message, context_id=message.context_id or known.context_id))
            known = replace(known, status=Status(State.WORKING), history=(*known.history, *_said(known)))
        elif not message.task_id and (await link.best_route()).dialect.codec.client_names_tasks:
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
                replies = await self._deliver(call, link.options.timeout, outage)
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
                yield known
            follower = Follower(link, Progress(known, question), outage, messages, doubt)
            async with aclosing(follower.updates(replies)) as updates:
                async for update in updates:
                    yield update
        except Error as error:
            error.task_id = message.task_id or (known.id if known and not error.unsent else None)
            raise _as_told(error) from error.__cause__
        finally:
            if replies:
                replies.close()

    def _outage(self) -> Outage:
        return Outage(self.link.options.patience)

    async def _deliver(self, call: Call, wait: float | None, outage: Outage) -> Replies:
        """Send a message. If the connection breaks, it is sent again only to an agent that will know it by its key."""
        policy = self.link.options.retry
        for resends in itertools.count():
            try:
                replies = await self.link.open(call, wait)
                break
            except Error as error:
                error.unsent &= not resends
                in_doubt = isinstance(error, Unreachable) and not error.unsent
                if not (in_doubt and await self.link.honours_keys() and (outage.persistent or resends < policy.count)):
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
        if not (await self.link.best_route()).dialect.codec.client_names_tasks:
            raise already_ended(task_id, task.status.state, task.context_id)
        # In A2A 0.1, a message to a task that has ended goes on with its conversation.
        message = replace(message, task_id=None, context_id=message.context_id or task.context_id or None)
        return replace(request, message=message), None


def _with_ids(request: Send) -> Send:
    if request.message.id and request.key:
        return request
    minted = str(uuid.uuid4())
    return replace(
        request, message=replace(request.message, id=request.message.id or minted), key=request.key or minted
    )


def _as_told(error: Error) -> Error:
    """A caller who hears that an agent could not be reached will send again, so only a sure case may say that."""
    if error.unsent or isinstance(error, OutcomeUnknown) or not isinstance(error, Unreachable):
        return error
    why = f"Outcome unknown: the agent may have acted on the message. {error.message}"
    return OutcomeUnknown(why, task_id=error.task_id)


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
