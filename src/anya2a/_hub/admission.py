"""Accepting a message: as a new task, as the answer to a question, or as a repeat of one that was accepted before.

The decision is made from a reading of the log, and one transaction then commits it if that reading still holds. If it
does not, nothing is written, and the decision is made again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.audit import Actor, is_audited
from anya2a._hub.events import snapshots
from anya2a._hub.events.journal import appending
from anya2a._hub.events.stamps import new_id, placed, saying, stamped
from anya2a._hub.run import Run
from anya2a._hub.scheduler import Scheduler
from anya2a._model import exact, idempotency, origin
from anya2a._model.approval import approves, asks_approval
from anya2a._model.audit import Action
from anya2a._model.errors import (
    AgentError,
    Code,
    Declined,
    Error,
    QuestionClosed,
    TaskEnded,
    TaskNotFound,
    TurnOver,
)
from anya2a._model.fold import fold
from anya2a._model.limits import MAX_HOPS, MAX_WEBHOOKS
from anya2a._model.phases import Phase
from anya2a._model.steps import Durable, Kept
from anya2a._model.stored import Cap, ChatLink, Record, reply_begins
from anya2a._model.task import PAUSED, Send, State, Status, StatusUpdate, Task
from anya2a._model.trace import TRACE_HEADERS
from anya2a._model.webhook import Webhook
from anya2a._store.admissions import Conflict, SendKey, Terms
from anya2a._store.log import Log
from anya2a._store.records import Append, Claim, check_id, freeze

_LOOP = f"Refused: this request has passed through {MAX_HOPS} agents, the limit. It may be a loop."


class LinkTaken(Error):
    """Another message has gone on from this point of a chat."""


class Chat(Struct, frozen=True):
    """What a chat client's request adds to its message."""

    #: Of the request as it came. The message that is made from it depends on the link, which a repeat finds taken.
    fingerprint: str
    link: ChatLink | None = None


class Child(Struct, frozen=True):
    """What a turn's call adds to its message."""

    deadline: int | None
    #: The limits that apply to it, in place of the usual ones.
    caps: list[Cap]
    #: If it is a retry: of which task, and with what.
    first: str = ""
    kept: list[Kept] = []


class Accepted(Struct, frozen=True):
    #: As it stood when the reply began.
    task: Task
    #: None if the turn runs in another process, or was running already.
    run: Run | None = None
    #: The id that the caller knows the task by, if it chose one.
    name: str | None = None


class Admission:
    def __init__(
        self,
        scheduler: Scheduler,
        hosted: Hosted,
        actor: Actor,
        find: Callable[[str], Awaitable[Record | None]],
        request: Send,
        *,
        webhook: Webhook | None = None,
        chat: Chat | None = None,
        child: Child | None = None,
    ) -> None:
        """`find` gives the task that the sender means by an id or a name."""
        self._scheduler, self._log = scheduler, scheduler.log
        self._hosted = hosted
        self._actor, self._principal = actor, actor.principal
        self._find = find
        self._request = request
        self._depth = max(actor.depth, origin.current().depth or scheduler.depth) + 1
        self._webhook = webhook
        self._child = child
        self._action: Action = "send"
        self._link = chat.link if chat else None
        self._key = None
        if request.key is not None:
            project = hosted.project if scheduler.shared_log else ""
            self._key = SendKey(
                idempotency.digest(actor.principal.id, hosted.id, project, request.key),
                chat.fingerprint if chat else idempotency.fingerprint(request),
            )

    async def accept(self) -> Accepted:
        check_id(self._request.message.context_id, "a context's id")
        check_id(self._request.task_name, "a task's id")
        check_id(self._webhook.id if self._webhook else None, "a push notification config's id")
        while True:
            try:
                outcome = await self._attempt()
            except (AgentError, Declined, LinkTaken) as error:
                # A repeat is owed its task, whatever would now be said to a new message.
                if repeat := await self._as_repeat():
                    return repeat
                if isinstance(error, Declined) and error.reason == "busy" and not self._child:
                    self._scheduler.audit.refuse(self._actor, self._action, "too many tasks running", self._hosted.id)
                raise
            if isinstance(outcome, Accepted):
                return outcome
            if repeat := await self._as_repeat():
                return repeat
            if outcome is Conflict.LINK_TAKEN:
                raise LinkTaken("The chat has gone on from there.")
            if outcome is Conflict.PARENT_STOPPED:
                raise TurnOver
            if outcome is Conflict.TOO_MANY_WEBHOOKS:
                raise too_many_webhooks(self._request.task_name or self._request.message.task_id)

    async def _attempt(self) -> Accepted | Conflict:
        request, message = self._request, self._request.message
        if self._link and self._link.taken:
            return Conflict.LINK_TAKEN
        if self._depth > MAX_HOPS:
            raise AgentError(_LOOP, code=Code.UNSUPPORTED_OPERATION)
        named = message.task_id or request.task_name
        record = await self._find(named) if named else None
        if record is None and message.task_id:
            raise TaskNotFound(task_id=message.task_id)
        if record is None:
            return await self._new_task(message.context_id)
        if record.phase is Phase.ENDED and not message.task_id:
            # A2A 0.1 lets a caller use its name for a task again: a new task, in the same conversation.
            return await self._new_task(message.context_id or record.context_id)
        self._check_answer(record)
        self._action = await self._kind_of_answer(record)
        return await (self._post_answer(record) if record.holder or record.durable else self._next_turn(record))

    async def _kind_of_answer(self, record: Record) -> Action:
        if is_audited(self._principal, record.owner):
            asked = await snapshots.event_at(self._log, record.id, reply_begins(record.question, record.head))
            if isinstance(asked, StatusUpdate) and asked.status.message and asks_approval(asked.status.message):
                return "approve" if approves(self._request.message) else "deny"
        return "answer"

    def _check_answer(self, record: Record) -> None:
        request, shown_id = self._request, self._request.task_name or record.id
        # A caller that names its tasks (0.1) may make up a new session for each message.
        if request.message.context_id not in (None, record.context_id) and not request.task_name:
            raise AgentError(
                "Invalid params: the task is in another context.", code=Code.INVALID_PARAMS, task_id=shown_id
            )
        if record.phase is Phase.ENDED:
            raise TaskEnded(shown_id, record.state, record.context_id)
        if record.question is None or record.answered:
            raise QuestionClosed("The task is still working. Wait for it, or cancel it.", shown_id)
        if record.lapsed and not record.durable:
            raise QuestionClosed("The task is interrupted: the process that asked has stopped.", shown_id)
        if request.question not in (None, record.question):
            why = "That question is closed, so the answer was not taken. The task now asks another."
            raise QuestionClosed(why, shown_id)

    async def _new_task(self, context_id: str | None) -> Accepted | Conflict:
        hosted, now, caller = self._hosted, self._log.now(), origin.current()
        record = Record(
            id=new_id(),
            owner=self._principal.id,
            agent=hosted.id,
            context_id=context_id or new_id(),
            name=self._request.task_name,
            definition=hosted.definition,
            project=hosted.project,
            rights=exact.dumps(self._principal),
            parent=caller.task_id,
            root=caller.root,
            depth=self._depth,
            phase=Phase.QUEUED,
            state=State.SUBMITTED,
            updated=now,
            started=now,
            turn=1,
            opening=2,
            holder=self._scheduler.lease.holder,
            durable=self._durable(),
            deadline=self._child.deadline if self._child else None,
            head=2,
        )
        bound = bool(context_id) and hosted.traits.host_bound
        home = await self._log.first_in_context(record.owner, hosted.id, record.context_id) if bound else None
        if home and self._is_elsewhere(home):
            record = self._offered(replace(record, definition=home.definition, project=home.project))
        change, send, submitted = self._opening(record, 0, State.SUBMITTED, now)
        committing = partial(
            self._log.admissions.new_task,
            record,
            change,
            self._terms(record),
            new_context=not context_id,
            first_in_context=bound and home is None,
        )
        task = Task(record.id, record.context_id, submitted.status, history=(send.message,), cursor=2)
        return await self._start(record, committing, send, task)

    async def _next_turn(self, seen: Record) -> Accepted | Conflict:
        before = await snapshots.snapshot(self._log, seen)
        record = self._offered(seen) if self._is_elsewhere(seen) else self._scheduler.held_here(seen, self._hosted)
        record = replace(record, rights=exact.dumps(self._principal), depth=self._depth)
        record = replace(record, durable=self._durable(), deadline=self._child.deadline if self._child else None)
        change, send, goes_on = self._opening(seen, seen.head, State.WORKING, self._log.now())
        committing = partial(self._log.admissions.next_turn, seen, record, change, self._terms(record))
        return await self._start(record, committing, send, replace(fold([send, goes_on], before), cursor=change.head))

    async def _post_answer(self, record: Record) -> Accepted | Conflict:
        task = await working(self._log, replace(record, head=reply_begins(record.question, record.head)))
        hosted, wanted = self._hosted, record
        if record.durable and not (self._scheduler.shared_log or hosted.owns(record.project, record.definition, False)):
            # As after a deploy into another folder. The caller has chosen this agent, and a replay checks its code.
            wanted = replace(record, definition=hosted.definition, project=hosted.project)
        body = freeze(self._stored(record))[1]
        posting = self._log.admissions.post_answer(record, wanted, body, self._terms(record))
        posting.add_done_callback(partial(self._tell_holder, record))  # Even if the sender has gone by then.
        return await asyncio.shield(posting) or Accepted(task, None, self._request.task_name)

    def _tell_holder(self, record: Record, posting: asyncio.Future[Conflict | None]) -> None:
        if posting.exception() or posting.result():
            return
        if run := self._scheduler.runs.get(record.id):
            run.turn.questions.notice_answer(record.question)
        elif record.durable:
            self._scheduler.background.start(self._scheduler.advance_by_id(record.id), "answered")

    async def _as_repeat(self) -> Accepted | None:
        if self._key is None or not (sent := await self._log.admissions.sent(self._key)):
            return None
        fingerprint, task_id = sent
        if fingerprint != self._key.fingerprint:
            why = "Invalid params: this idempotency key was used for another message."
            raise AgentError(why, code=Code.INVALID_PARAMS)
        if (record := await self._log.task(task_id)) is None:
            return None
        head = reply_begins(record.question, record.head) if record.answered and record.question else record.opening
        return Accepted(await working(self._log, replace(record, head=head)), None, record.name)

    async def _start(
        self, record: Record, committing: Callable[[], Awaitable[Claim | Conflict | Cap]], send: Send, task: Task
    ) -> Accepted | Conflict:
        if record.holder is None:
            self._scheduler.check_open()
            outcome: object = await committing()
        else:
            run, new = self._hosted.run, self._child is None
            outcome = await self._scheduler.start(self._hosted, record.owner, committing, run, send, new=new)
        if isinstance(outcome, Cap):
            raise outcome.refusal()
        if isinstance(outcome, Conflict):
            return outcome
        return Accepted(task, outcome if isinstance(outcome, Run) else None, self._request.task_name)

    def _is_elsewhere(self, record: Record) -> bool:
        """Its conversation is on another host's disk."""
        hosted = self._hosted
        return hosted.traits.host_bound and not hosted.owns(record.project, record.definition, False)

    def _offered(self, record: Record) -> Record:
        """For a process that has the task's agent to take, within one lease."""
        return replace(record, holder=None, due=self._log.now() + round(self._scheduler.lease.seconds * 1000))

    def _terms(self, record: Record) -> Terms:
        traits, webhook, scheduler = self._hosted.traits, self._webhook, self._scheduler
        audited = is_audited(self._principal, record.owner)
        return Terms(
            key=self._key,
            webhook=webhook and for_task(webhook, self._request.task_name or record.id),
            link=self._link,
            in_order=traits.in_order,
            may_start=record.holder is not None and traits.concurrency is None,
            kept=self._child.kept if self._child else [],
            caps=self._child.caps if self._child else scheduler.limits.of_turn(self._principal, self._hosted),
            act=scheduler.audit.act(self._actor, self._action, record.agent, record.id, record.owner)
            if audited
            else None,
        )

    def _durable(self) -> bytes | None:
        if not self._hosted.is_durable():
            return None
        first = self._child.first if self._child else ""
        return exact.dumps(Durable(self._hosted.code, first, dict(TRACE_HEADERS.get() or {})))

    def _stored(self, record: Record) -> Send:
        return replace(self._request, message=placed(self._request.message, record), task_name=None, question=None)

    def _opening(self, record: Record, head: int, state: State, now: int) -> tuple[Append, Send, StatusUpdate]:
        """The append that begins a turn, and its two events as they are stored."""
        change = Append(head)
        return change, appending(change, self._stored(record)), appending(change, stamped(saying(state), record, now))


async def working(log: Log, record: Record) -> Task:
    """The task as of the record's head, with its question taken as answered."""
    task = await snapshots.snapshot(log, record)
    if task.status.state not in PAUSED:
        return task
    return fold([StatusUpdate(Status(State.WORKING, None, task.status.timestamp))], task)


def for_task(webhook: Webhook, task_id: str) -> Webhook:
    return replace(webhook, id=webhook.id or task_id, task_id=task_id)


def too_many_webhooks(task_id: str | None) -> AgentError:
    message = f"Invalid params: a task can have {MAX_WEBHOOKS} push notification configs."
    return AgentError(message, code=Code.INVALID_PARAMS, task_id=task_id)
