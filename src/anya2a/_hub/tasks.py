"""The hub as one owner sees it. Another owner's task looks exactly like one that does not exist."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._hub import snapshots
from anya2a._hub.hub import Hub
from anya2a._hub.run import CANCEL_WAIT, Hosted, Run
from anya2a._hub.stamps import placed
from anya2a._model.answer import reply_of
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message, TextPart
from anya2a._model.errors import AgentError, Code, Error, TaskNotCancelable, TaskNotFound, UsageError
from anya2a._model.fold import Fold, fold
from anya2a._model.task import (
    PAUSED,
    SETTLED,
    TERMINAL,
    ArtifactUpdate,
    LogEvent,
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
from anya2a._model.webhook import Webhook
from anya2a._store.records import Record, freeze

#: The owner of whatever is done on this machine without signing in.
LOCAL = "local"

#: Seconds that a get waits for a turn it has just taken over to catch up.
_CATCH_UP = 2.0
_MAX_WEBHOOKS = 10

_ABANDONED = Status(
    State.UNKNOWN,
    Message(
        (TextPart("The task is interrupted: the process running it stopped, and this one does not know its agent."),),
        id="interrupted",
    ),
)
#: It ends a turn that was running elsewhere. It is not in the log, so it has no number.
_GONE = StatusUpdate(_ABANDONED)


class HubTasks:
    """`Tasks` for one agent. With no agent, it reads and cancels all of the owner's tasks.

    For a caller in another process (`outside`), a turn that could not reach its agent is a failed task. A caller
    in this process gets the error, as it would from the client.
    """

    def __init__(self, hub: Hub, agent_id: str | None, owner: str = LOCAL, *, outside: bool = False) -> None:
        self._hub = hub
        self._agent_id = agent_id
        self._owner = owner
        self._outside = outside
        #: A stream's events up to this cursor come with no wait, so they can be written together.
        self.in_hand = 0

    async def card(self) -> Card:
        return await self._hosted().agent.card()

    async def capabilities(self) -> Capabilities:
        return await self._hosted().agent.capabilities()

    async def send(self, request: Send, webhook: Webhook | None = None) -> Task | Message:
        run, task = await self._accept(request)
        if webhook:
            await self.set_webhook(request.task_name or task.id, webhook, task.cursor)
        if not request.wait:
            return _shown(task, request.task_name)
        result, cursor = Fold(task), task.cursor
        async with aclosing(self._turn(run, task)) as batches:
            async for events in batches:
                cursor += 0 if events and events[0] is _GONE else len(events)
                for event in events:
                    result.add(event)
        if run and result.status.state is State.COMPLETED:
            if run.turn.sole_message:
                return run.turn.sole_message
            if run.hosted.agent.prepare().replies_in_message:
                reply = reply_of(result.task())
                files = [part for each in reply.artifacts for part in each.parts if type(part) is not TextPart]
                parts = (TextPart(reply.text), *files)
                return Message(parts, "agent", f"{task.id}-reply", None, task.context_id)
        return _shown(replace(result.task(), cursor=cursor), request.task_name)

    async def stream(self, request: Send, webhook: Webhook | None = None) -> AsyncGenerator[StreamEvent]:
        run, task = await self._accept(request)
        if webhook:
            await self.set_webhook(request.task_name or task.id, webhook, task.cursor)
        shown = _shown(task, request.task_name)
        yield shown
        cursor = task.cursor
        async with aclosing(self._turn(run, task)) as batches:
            async for events in batches:
                self.in_hand = cursor + len(events)
                for event in events:
                    cursor += 1
                    yield as_update(event, shown, 0 if event is _GONE else cursor)

    async def get(self, task_id: str) -> Task:
        record = await self.record(task_id)
        if record.lapsed:
            if await self._hub.take_over(record):
                with suppress(TimeoutError), self._hub.feeds.using(record.id) as feed:
                    async with asyncio.timeout(_CATCH_UP):
                        while feed.writers:
                            await feed.changed()
            record = await self.record(record.id)
        return _shown(await self._snapshot(record), task_id)

    async def list(self, query: Query) -> Page:
        records, token, total = await self._hub.log.page(self._owner, self._agent_id, query)
        return Page(tuple([await self._snapshot(record, query.artifacts) for record in records]), token, total)

    async def cancel(self, task_id: str) -> Task:
        record = await self.record(task_id)
        if record.state in TERMINAL:
            raise TaskNotCancelable(f"The task has already ended as {record.state}.", task_id=task_id)
        await self._hub.log.set_cancel(record.id, True)
        loop = asyncio.get_running_loop()
        give_up = loop.time() + self._hub.lease.seconds + CANCEL_WAIT  # Its holder may have just died.
        record = await self.record(record.id)
        if run := self._hub.runs.get(record.id):
            run.notice(record)
        while record.state not in TERMINAL:
            if not record.cancel:
                raise TaskNotCancelable("The agent would not stop, so the task goes on.", task_id=task_id)
            if loop.time() > give_up or self._hub.closing:
                raise TaskNotCancelable("The task is marked for cancelling, but has not stopped yet.", task_id=task_id)
            if record.holder is None or (record.lapsed and not self._resumes(record)) or record.offered:
                await self._hub.cancel_idle(record)
            elif not (record.lapsed and await self._hub.take_over(record)):
                await asyncio.sleep(0.02)
            record = await self.record(record.id)
        if record.state is not State.CANCELED:
            raise TaskNotCancelable(f"The task ended as {record.state} before it could be canceled.", task_id=task_id)
        return _shown(await self._snapshot(record), task_id)

    async def watch(
        self, task_id: str, *, after: int | None = None, until: frozenset[State] = SETTLED
    ) -> AsyncGenerator[StreamEvent]:
        """The task as it stands, or as it stood at event `after`, then each update up to a state in `until`."""
        record = await self.record(task_id)
        if after is not None and not 0 < after <= record.head:
            raise AgentError(f"Invalid params: this task has no event {after}.", code=Code.INVALID_PARAMS)
        task = _shown(await snapshots.snapshot(self._hub.log, replace(record, head=after or record.head)), task_id)
        yield task
        if task.status.state in until and task.cursor == record.head:
            return
        if record.lapsed:
            await self._hub.take_over(record)
        cursor = task.cursor
        async with aclosing(self._hub.feeds.follow(record.id, cursor)) as batches:
            async for events in batches:
                self.in_hand = cursor + len(events)
                for event in events:
                    cursor += 1
                    yield as_update(event, task, cursor)
                    if type(event) is StatusUpdate and event.status.state in until and cursor >= record.head:
                        return
        if not self._hub.closing:
            yield as_update(_GONE, task, 0)

    async def history(self, context_id: str) -> tuple[Message, ...]:
        return tuple(await snapshots.conversation(self._hub.log, self._owner, self._hosted().id, context_id))

    async def set_webhook(self, task_id: str, webhook: Webhook, opening: int | None = None) -> Webhook:
        """It is posted the task as it stands, or as it stood at event `opening`, and then each update."""
        record = await self.record(task_id)
        webhook = replace(webhook, id=webhook.id or task_id, task_id=task_id)
        if not await self._hub.log.webhooks.put(record, webhook, opening or record.head, _MAX_WEBHOOKS):
            message = f"Invalid params: a task can have {_MAX_WEBHOOKS} push notification configs."
            raise AgentError(message, code=Code.INVALID_PARAMS, task_id=task_id)
        return webhook

    async def webhooks(self, task_id: str) -> Sequence[Webhook]:
        return await self._hub.log.webhooks.of((await self.record(task_id)).id)

    async def delete_webhook(self, task_id: str, webhook_id: str) -> None:
        await self._hub.log.webhooks.delete((await self.record(task_id)).id, webhook_id)

    async def record(self, task_id: str) -> Record:
        record = await self._find(task_id)
        if record is None:
            raise TaskNotFound(task_id=task_id)
        return record

    async def _find(self, task_id: str) -> Record | None:
        record = await self._hub.log.task(task_id)
        if record and record.owner == self._owner and self._agent_id in (None, record.agent):
            return record
        return await self._hub.log.task_named(self._owner, self._agent_id, task_id) if self._agent_id else None

    def _hosted(self) -> Hosted:
        hosted = self._hub.agents.get(self._agent_id or "")
        if hosted is None:
            raise UsageError("Name the agent that this is for.")
        return hosted

    def _resumes(self, record: Record) -> bool:
        hosted = self._hub.same_agent(record)
        return hosted is not None and hosted.agent.resumes and record.state not in PAUSED

    async def _snapshot(self, record: Record, artifacts: bool = True) -> Task:
        task = await snapshots.snapshot(self._hub.log, record, artifacts=artifacts)
        abandoned = record.lapsed and not self._hub.same_agent(record)
        return replace(task, status=replace(_ABANDONED, timestamp=task.status.timestamp)) if abandoned else task

    async def _accept(self, request: Send) -> tuple[Run | None, Task]:
        """Commit the message. There is no run here when it answers a live turn, or is for another host."""
        hosted, message = self._hosted(), request.message
        while True:
            accepted: tuple[Run | None, Task] | None
            if message.task_id:
                record: Record | None = await self.record(message.task_id)
            else:
                record = await self._find(request.task_name) if request.task_name else None
            if record is None:
                accepted = await self._hub.begin(hosted, self._owner, request)
            elif record.state in TERMINAL and not message.task_id:
                # The caller is using its name again: a new task, in the same conversation.
                again = replace(message, context_id=message.context_id or record.context_id)
                accepted = await self._hub.begin(hosted, self._owner, replace(request, message=again))
            else:
                accepted = await self._continue(hosted, record, request)
            if accepted:
                return accepted

    async def _continue(self, hosted: Hosted, record: Record, request: Send) -> tuple[Run | None, Task] | None:
        shown_id = request.task_name or record.id
        # A caller that names its tasks (0.1) may make up a new session for each message.
        if request.message.context_id not in (None, record.context_id) and not request.task_name:
            raise AgentError(
                "Invalid params: the task is in another context.", code=Code.INVALID_PARAMS, task_id=shown_id
            )
        if record.state not in PAUSED or record.answer or record.lapsed:
            over = record.state in TERMINAL
            advice = "Start a new task in its context." if over else "Wait for it, or cancel it."
            state = record.state if over else "still working"
            raise AgentError(f"The task is {state}. {advice}", code=Code.UNSUPPORTED_OPERATION, task_id=shown_id)
        if record.holder is None:
            return await self._hub.answer(hosted, record, request)
        task = await snapshots.snapshot(self._hub.log, record)
        _, body = freeze(replace(request, message=placed(request.message, record), task_name=None))
        if not await self._hub.log.post_answer(record, body):
            return None
        if run := self._hub.runs.get(record.id):
            run.turn.notice_answer()
        return None, fold([StatusUpdate(Status(State.WORKING, None, task.status.timestamp))], task)

    async def _turn(self, run: Run | None, task: Task) -> AsyncGenerator[Sequence[LogEvent]]:
        """The turn's events as they are committed. If an error ended it, that is raised in place of the last."""
        async with aclosing(self._hub.feeds.follow(task.id, task.cursor)) as batches:
            async for events in batches:
                for count, event in enumerate(events):
                    if type(event) is StatusUpdate and event.status.state in SETTLED:
                        error = self._error_to_tell(run, event.status.state)
                        yield events[: count if error else count + 1]
                        if error:
                            error.task_id = task.id
                            raise error
                        return
                yield events
        if not self._hub.closing:
            yield [_GONE]

    def _error_to_tell(self, run: Run | None, state: State) -> Error | None:
        error = run.error if run else None
        told_by_task = self._outside and state is State.FAILED and not isinstance(error, AgentError)
        return None if told_by_task else error


def _shown(task: Task, name: str | None) -> Task:
    """The task under the id that its caller knows it by."""
    return replace(task, id=name, named=True) if name and name != task.id else task


def as_update(event: LogEvent, task: Task, cursor: int) -> Update:
    """A stored event as a reader of the task is shown it."""
    if isinstance(event, (ArtifactUpdate, StatusUpdate)):
        return replace(event, task_id=task.id, context_id=task.context_id, cursor=cursor)
    return event.message if isinstance(event, Send) else event
