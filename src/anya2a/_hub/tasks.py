"""A caller's tasks. Another's task looks exactly like one that does not exist, except to an operator."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from enum import Enum, auto
from functools import partial

from msgspec.structs import replace

from anya2a._hub.admission import Accepted, Admission, Chat, for_task, too_many_webhooks
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.audit import Actor
from anya2a._hub.events import snapshots
from anya2a._hub.run import CANCEL_WAIT
from anya2a._hub.scheduler import Scheduler
from anya2a._hub.turn_reader import ABANDONED, GONE, TurnReader
from anya2a._model.access import is_operator
from anya2a._model.answer import reply_of
from anya2a._model.audit import Action
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message, TextPart
from anya2a._model.errors import (
    AgentError,
    Code,
    Declined,
    TaskNotCancelable,
    TaskNotFound,
    UsageError,
)
from anya2a._model.fold import Fold
from anya2a._model.idempotency import digest
from anya2a._model.phases import Phase
from anya2a._model.stored import ChatLink, Record
from anya2a._model.task import (
    SETTLED,
    ArtifactUpdate,
    LogEvent,
    Page,
    Query,
    Send,
    State,
    StatusUpdate,
    StreamEvent,
    Task,
    Update,
)
from anya2a._model.webhook import Webhook
from anya2a._store.records import Scope, check_id

#: Seconds that a get waits for a turn it has just taken over to catch up.
_CATCH_UP = 2.0


class Whose(Enum):
    """Which tasks a listing has, if not those of one account by its name."""

    OWN = auto()
    EVERYONES = auto()


class HubTasks:
    """`Tasks` for one agent. With no agent, it reads and cancels all of the caller's tasks.

    For a caller in another process (`outside`), a turn that could not reach its agent is a failed task. A caller
    in this process gets the error, as it would from the client.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        actor: Actor,
        agent_id: str | None,
        *,
        outside: bool,
        chat: Chat | None,
    ) -> None:
        self._scheduler, self._log = scheduler, scheduler.log
        self._actor, self._principal, self._audit = actor, actor.principal, scheduler.audit
        self._agent_id = agent_id
        self._outside = outside
        self._chat = chat
        #: A stream's events up to this cursor come with no wait, so they can be written together.
        self.in_hand = 0

    async def card(self) -> Card:
        return await self._hosted().agent().card()

    async def capabilities(self) -> Capabilities:
        return await self._hosted().agent().capabilities()

    async def send(self, request: Send, webhook: Webhook | None = None) -> Task | Message:
        hosted, accepted = self._hosted(), await self._accept(request, webhook)
        run, task = accepted.run, accepted.task
        if not request.wait:
            # A repeat may come when the turn is long over.
            return _shown(task if run or not request.key else await self.get(task.id), accepted.name)
        result = Fold(task)
        with self._scheduler.feeds.using(task.id) as feed:
            turn = TurnReader(self._scheduler, feed, run, task.cursor, self._outside)
            while turn.has_more:
                for event in await turn.next():
                    result.add(event)
        if result.status.state is State.COMPLETED:
            if run and run.turn.sole_message:
                return run.turn.sole_message
            if hosted.traits.replies_in_message:
                reply = reply_of(result.task())
                files = [part for each in reply.artifacts for part in each.parts if type(part) is not TextPart]
                parts = (TextPart(reply.text), *files)
                return Message(parts, "agent", f"{task.id}-reply", None, task.context_id)
        return _shown(replace(result.task(), cursor=turn.cursor), accepted.name)

    async def stream(self, request: Send, webhook: Webhook | None = None) -> AsyncGenerator[StreamEvent]:
        accepted = await self._accept(request, webhook)
        run, task_id, cursor = accepted.run, accepted.task.id, accepted.task.cursor
        shown = snapshots.blank(accepted.name or task_id, accepted.task.context_id)
        yield _shown(accepted.task, accepted.name)
        del accepted, request  # A stream may stay open for days.
        with self._scheduler.feeds.using(task_id) as feed:
            turn = TurnReader(self._scheduler, feed, run, cursor, self._outside)
            while turn.has_more:
                events = await turn.next()
                self.in_hand = turn.cursor
                for event in events:
                    cursor += 1
                    yield as_update(event, shown, 0 if event is GONE else cursor)

    async def get(self, task_id: str, history: int | None = None) -> Task:
        record, scheduler = await self.record(task_id), self._scheduler
        # A program that only looks would not stay to finish a turn that it started.
        if record.lapsed and (scheduler.takes_unasked(record) or not (record.durable or record.phase is Phase.QUEUED)):
            if await scheduler.advance(record):
                with suppress(TimeoutError), scheduler.feeds.using(record.id) as feed:
                    async with asyncio.timeout(_CATCH_UP):
                        while feed.writers:
                            await feed.changed()
            record = await self.record(record.id)
        return _shown(await self.snapshot(record, history=history), task_id)

    async def list(self, query: Query) -> Page:
        records, token, total = await self.records(query)
        tasks = [await self.snapshot(record, query.artifacts, query.history) for record in records]
        return Page(tuple(tasks), token, total)

    async def cancel(self, task_id: str) -> Task:
        record = await self.record(task_id, "cancel")
        if record.phase is Phase.ENDED:
            raise TaskNotCancelable(f"The task has already ended as {record.state}.", task_id=task_id)
        await self._audit.allow(self._actor, "cancel", record.agent, record.id, record.owner)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._scheduler.lease.seconds + CANCEL_WAIT):  # Its holder may have just died.
                await self._request_cancel(record)
                await asyncio.gather(*map(self._see_canceled, await self._log.steps.descendants(record)))
        record = await self.record(record.id, "cancel")
        if record.state is State.CANCELED:
            return _shown(await self.snapshot(record), task_id)
        if record.phase is Phase.ENDED:
            await self._log.drop_cancel(record.id)
            raise TaskNotCancelable(f"The task ended as {record.state} before it could be canceled.", task_id=task_id)
        if record.cancel:
            raise TaskNotCancelable("The task is marked for cancelling, but has not stopped yet.", task_id=task_id)
        raise TaskNotCancelable("The agent would not stop, or did not answer. The task goes on.", task_id=task_id)

    async def watch(
        self, task_id: str, *, after: int | None = None, until: frozenset[State] = SETTLED
    ) -> AsyncGenerator[StreamEvent]:
        """The task as it stands, or as it stood at event `after`, then each update up to a state in `until`."""
        record = await self.record(task_id)
        if after is not None and not 0 < after <= record.head:
            raise AgentError(f"Invalid params: this task has no event {after}.", code=Code.INVALID_PARAMS)
        cursor, shown = after or record.head, snapshots.blank(task_id, record.context_id)
        # No name here is bound to the task, since a watcher may be idle for days.
        yield _shown(await snapshots.snapshot(self._log, replace(record, head=cursor)), task_id)
        if record.state in until and cursor == record.head:
            return
        if record.lapsed or record.is_woken(self._log.now()):
            await self._scheduler.advance(record)
        async with aclosing(self._scheduler.feeds.follow(record.id, cursor)) as batches:
            async for events in batches:
                self.in_hand = cursor + len(events)
                for event in events:
                    cursor += 1
                    yield as_update(event, shown, cursor)
                    if type(event) is StatusUpdate and event.status.state in until and cursor >= record.head:
                        return
                del events, event
        if not self._scheduler.closing:
            yield as_update(GONE, shown, 0)

    async def history(self, context_id: str) -> tuple[Message, ...]:
        return tuple(await self._scheduler.conversation(self._principal, self._hosted(), context_id))

    async def note_question(self, asked_of: str, task_id: str, question: str) -> None:
        """For a caller that cannot name a task, such as a voice satellite."""
        await self._log.admissions.add_chat_link(ChatLink(self._digest(asked_of), task_id, question))

    async def take_question(self, asked_of: str) -> ChatLink | None:
        """The last question that was put to it, once. It is given again if its answer is not delivered."""
        for link in (await self._log.admissions.chat_links(self._digest(asked_of)))[:1]:
            return link if await self._log.admissions.take_chat_link(link) else None
        return None

    async def set_webhook(self, task_id: str, webhook: Webhook) -> Webhook:
        """It is posted the task as it stands, and then each update."""
        check_id(webhook.id, "a push notification config's id")
        record, webhook = await self.record(task_id, "set-webhook"), for_task(webhook, task_id)
        await self._audit.allow(self._actor, "set-webhook", record.agent, record.id, record.owner)
        if not await self._log.webhooks.put(record, webhook, record.head):
            raise too_many_webhooks(task_id)
        return webhook

    async def webhooks(self, task_id: str) -> Sequence[Webhook]:
        return await self._log.webhooks.of((await self.record(task_id, "set-webhook")).id)

    async def delete_webhook(self, task_id: str, webhook_id: str) -> None:
        await self._log.webhooks.delete((await self.record(task_id, "set-webhook")).id, webhook_id)

    async def delete(self, task_id: str) -> None:
        """With its descendants. All must have ended."""
        record = await self.record(task_id, "delete")
        family = [record, *await self._log.steps.descendants(record)]
        if any(each.phase is not Phase.ENDED for each in family):
            raise Declined("conflict", "The task has not ended, or one that it called has not. Cancel it first.")
        if record.root and await self._log.task(record.root):
            raise Declined("conflict", f"Task {record.root} called this one, and holds its answer. Delete that one.")
        await self._audit.allow(self._actor, "delete", record.agent, record.id, record.owner)
        await self._log.accounts.remove_tasks([(each.id, each.owner, each.agent, each.context_id) for each in family])

    async def record(self, task_id: str, action: Action = "read") -> Record:
        """The task, if the caller may do this to it."""
        record = await self._find(action, task_id)
        if record is None:
            raise TaskNotFound(task_id=task_id)
        return record

    async def records(self, query: Query, whose: str | Whose = Whose.OWN) -> tuple[Sequence[Record], str, int]:
        """One page, the token of the next, and how many match in all."""
        return await self._log.page(await self.scope(whose), query)

    async def scope(self, whose: str | Whose = Whose.OWN) -> Scope:
        """The tasks that a listing covers. Only an operator may name another account, and that is audited."""
        if whose in (Whose.OWN, self._principal.id):
            return await self._own_scope()
        owner = whose if isinstance(whose, str) else None
        if not is_operator(self._principal, self._scheduler.operators):
            self._audit.refuse(self._actor, "list", "not an operator")
            raise Declined("forbidden", "Only an operator may list other accounts' tasks.")
        await self._audit.allow(self._actor, "list", self._agent_id or "", "", owner or "*")
        return Scope(owner, self._agent_id)

    async def _own_scope(self) -> Scope:
        """`Scheduler.shows`, in the terms of a query."""
        owner, shared = self._principal.id, self._scheduler.shared_log
        if self._principal.by != "open-gateway":
            return Scope(owner, self._agent_id)
        # Only ids from the log are looked up, since a provider that lists its agents would keep any other for good.
        agent_ids = await self._log.activity.agents(owner, self._agent_id)
        served = [hosted for hosted in map(self._scheduler.agents.get, agent_ids) if hosted]
        if not shared:
            return Scope(owner, self._agent_id, [hosted.id for hosted in served])
        homes = [(each.id, home) for each in served for home in ("", each.project, each.portable_definition(True))]
        return Scope(owner, self._agent_id, [f"{agent} {home}" for agent, home in homes if home is not None])

    async def _find(self, action: Action, task_id: str) -> Record | None:
        record, owner = await self._log.task(task_id), self._principal.id
        record = record if record and self._agent_id in (None, record.agent) else None
        if record is None or record.owner != owner:
            named = await self._log.task_named(owner, self._agent_id, task_id) if self._agent_id else None
            if named is None:
                return record if record and await self._may_do_to_anothers(action, record) else None
            record = named
        hosted = self._scheduler.agents.get(record.agent)
        return record if self._scheduler.shows(self._principal, hosted, record.project, record.definition) else None

    async def _may_do_to_anothers(self, action: Action, record: Record) -> bool:
        """An operator may not speak for the task's owner, or have its events sent elsewhere."""
        about = (record.agent, record.id, record.owner)
        actions = ("read", "cancel", "retry", "delete") if self._principal.by == "database" else ("read", "cancel")
        if not (action in actions and is_operator(self._principal, self._scheduler.operators)):
            self._audit.refuse(self._actor, action, "another account's task", *about)
            return False
        if action == "read":
            await self._audit.allow(self._actor, action, *about)
        return True

    def _digest(self, asked_of: str) -> str:
        return digest(self._principal.id, self._agent_id, asked_of)

    def _hosted(self) -> Hosted:
        hosted = self._scheduler.agents.get(self._agent_id or "")
        if hosted is None:
            raise UsageError("Name the agent that this is for.")
        return hosted

    async def snapshot(self, record: Record, artifacts: bool = True, history: int | None = None) -> Task:
        task = await snapshots.snapshot(self._log, record, artifacts=artifacts, history=history)
        interrupted = self._scheduler.is_interrupted(record)
        return replace(task, status=replace(ABANDONED, timestamp=task.status.timestamp)) if interrupted else task

    async def _accept(self, request: Send, webhook: Webhook | None) -> Accepted:
        return await Admission(
            self._scheduler,
            self._hosted(),
            self._actor,
            partial(self._find, "answer"),
            request,
            webhook=webhook,
            chat=self._chat,
        ).accept()

    async def _see_canceled(self, descendant: Record) -> None:
        """A program may end once its cancel returns, so the whole tree is stopped first."""
        if descendant.cancel and descendant.phase is not Phase.ENDED:
            if not self._scheduler.agent_for(descendant) and (descendant.lapsed or not descendant.holder):
                await self._scheduler.cancel_orphan(descendant)
            await self._request_cancel(descendant)

    async def _request_cancel(self, record: Record) -> None:
        """Put a cancel in the task's inbox, and wait until it has been obeyed or refused."""
        scheduler = self._scheduler
        with scheduler.feeds.using(record.id) as feed:
            feed.cancellers += 1
            try:
                await scheduler.post_cancel(record.id)
                while not scheduler.closing:
                    version, record = feed.version, await self._log.task(record.id) or replace(record, cancel=False)
                    if record.phase is Phase.ENDED or not record.cancel:
                        return
                    await scheduler.advance(record)
                    if feed.version == version:
                        await feed.changed()
            finally:
                feed.cancellers -= 1


def _shown(task: Task, name: str | None) -> Task:
    """The task under the id that its caller knows it by."""
    return replace(task, id=name, named=True) if name and name != task.id else task


def as_update(event: LogEvent, task: Task, cursor: int) -> Update:
    """A stored event as a reader of the task is shown it."""
    if isinstance(event, (ArtifactUpdate, StatusUpdate)):
        return replace(event, task_id=task.id, context_id=task.context_id, cursor=cursor)
    return event.message if isinstance(event, Send) else event
