"""An A2A agent at a URL. Its task and context ids are saved with ours, and never shown."""

import asyncio
import hashlib
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from anya2a._client.follow.outage import Outage
from anya2a._client.http.addresses import shown
from anya2a._client.options import Options
from anya2a._client.platforms.replica import ReplicaPlatform
from anya2a._client.remote import Remote
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message
from anya2a._model.draft import Draft
from anya2a._model.errors import (
    AgentError,
    Code,
    Error,
    NoCallersToken,
    OutcomeUnknown,
    Refused,
    TaskNotCancelable,
    TaskNotFound,
    Undelivered,
    Unreachable,
)
from anya2a._model.fold import DRAFT_ID
from anya2a._model.interfaces import Agent, BackendTurn
from anya2a._model.questions import question_in, with_question
from anya2a._model.task import PAUSED, TERMINAL, Send, State, StatusUpdate, StreamEvent, Task

OUTCOME_UNKNOWN = (
    "Outcome unknown: the task was interrupted before the agent confirmed the message. It was not sent again."
)
_REPEAT_REFUSED = (
    "Outcome unknown: the task was interrupted before the agent confirmed the message, and the agent refused a repeat."
)
_FORGOTTEN = "Outcome unknown: the agent does not know this task. It may have restarted."
NO_TASK_TO_CANCEL = "The agent had given no task to cancel, so it was not told. It may still be working."
#: A cancel looks this many times, 50 ms apart, for the agent's task id and then for its task to stop. Its caller waits.
_CANCEL_LOOKS = 60
#: Seconds for which a task with no deadline waits for an agent that is away. It covers a deploy, and a bad night.
_LONGEST_OUTAGE = 12 * 3600
_OF_CONVERSATION = ("context", "note", "replica")


async def gives_task(turn: BackendTurn) -> bool:
    """Wait a moment for the agent to name its task, and say whether it has."""
    for _ in range(_CANCEL_LOOKS):
        if "task" in turn.saved:
            return True
        await asyncio.sleep(0.05)
    return False


async def recall_conversation(turn: BackendTurn) -> None:
    """Most conversations have one task, so the agent's ids are saved for a conversation only when it gets a second."""
    if turn.conversation != turn.task_id and not turn.context_saved:
        first = await turn.saved_for(turn.conversation)
        await turn.save(context={key: first[key] for key in _OF_CONVERSATION if key in first}, wait=False)


class RemoteAgent(Agent):
    def __init__(self, options: Options, *, shares_ids: bool = False, has_deadline: bool = False) -> None:
        """With `shares_ids`, a context id or an idempotency key that the caller chose reaches the agent unchanged."""
        self.remote = Remote(options)
        #: Saved with its tasks and conversations, even while it is the only replica. It is part of the database format.
        self.replica_id = hashlib.sha256(shown(self.remote.http.url).rstrip("/").encode()).hexdigest()[:12]
        self._platform = options.platform
        self._shares_ids = shares_ids
        self._longest_outage = math.inf if has_deadline else _LONGEST_OUTAGE

    async def card(self) -> Card:
        return await self.remote.card()

    async def extended_card(self) -> Card:
        return await self.remote.extended_card()

    async def close(self) -> None:
        await self.remote.aclose()

    async def capabilities(self) -> Capabilities:
        theirs, approvals = await self.remote.capabilities(), self._platform.approvals
        # A send that waits shows its task's id only at the end, too late to resume by.
        durable = theirs.streaming or not self._platform.sends_wait
        return replace(theirs, durable_resume=durable and not approvals, approvals=approvals)

    async def run(self, turn: BackendTurn) -> None:
        await recall_conversation(turn)
        self._recall(turn)
        try:
            await (self._answer if turn.is_answer else self._begin)(turn, await self._request(turn))
        except Error as error:
            if error.unsent:
                raise Undelivered(error) from error
            raise

    async def resume(self, turn: BackendTurn) -> None:
        await recall_conversation(turn)
        self._recall(turn)
        outage = self.outage(turn)
        if "task" not in turn.saved:
            await self._send_again(turn, outage)
            return
        known = await self._known(turn)
        unconfirmed = turn.is_answer and turn.saved.get("answered") != turn.number
        if unconfirmed and (await self._theirs(known, outage)).status.state in PAUSED:
            await self._send_again(turn, outage)
        else:
            await self._relay(turn, self.remote.follow(known, outage), resumed=True)

    async def cancel(self, turn: BackendTurn) -> str | None:
        if not (self._platform.cancels and await gives_task(turn)):
            return NO_TASK_TO_CANCEL
        self._recall(turn)
        try:
            task = await self.remote.cancel(turn.saved["task"])
            for _ in range(_CANCEL_LOOKS):
                if task.status.state in TERMINAL:
                    break
                await asyncio.sleep(0.05)
                task = await self.remote.get(task.id)
            if task.status.state is not State.CANCELED:
                raise TaskNotCancelable(f"The agent's task is {task.status.state}.")
        except TaskNotFound:
            pass
        except Unreachable as error:
            if isinstance(error, Refused) and not isinstance(error, NoCallersToken):
                raise
            return "Canceled in the log. The agent could not be reached, so it did not confirm that it stopped."
        return None

    async def _request(self, turn: BackendTurn) -> Send:
        """The turn's request, in the agent's ids."""
        message = turn.message
        context = turn.saved.get("context") or turn.context_saved.get("context")
        if context is None and turn.context_chosen and not turn.is_answer:
            context = turn.context_id if self._shares_ids else turn.conversation
        references = [(await turn.saved_for(each)).get("task", each) for each in message.reference_task_ids]
        task_id = turn.saved.get("task") if turn.is_answer else None  # Else it is from an attempt at another replica.
        message = replace(message, task_id=task_id, context_id=context, reference_task_ids=tuple(references))
        key = (self._shares_ids and turn.request.key) or f"{turn.task_id}/{turn.number}"
        return replace(turn.request, message=message, key=key, question=turn.saved.get("question"))

    def outage(self, turn: BackendTurn) -> Outage:
        return Outage(self.remote.options.patience, self._longest_outage, turn.agent_is_away)

    async def _begin(self, turn: BackendTurn, request: Send) -> None:
        try:
            await self._relay(turn, self.remote.stream(request, None, self.outage(turn)))
        except AgentError as error:
            began_at = turn.context_saved.get("replica", self.replica_id)
            moved = isinstance(self._platform, ReplicaPlatform) and began_at != self.replica_id
            ours = request.message.context_id and (moved or "context" not in turn.context_saved)
            if not (ours and error.unsent and error.code == Code.INVALID_PARAMS and "context" in error.message.lower()):
                raise
            # The agent insists on naming its own contexts.
            request = replace(request, message=replace(request.message, context_id=None))
            await self._relay(turn, self.remote.stream(request, None, self.outage(turn)))

    async def _send_again(self, turn: BackendTurn, outage: Outage) -> None:
        """For a message that another process may have sent. Only an agent that honours keys can be sent it again."""
        request = await self._request(turn)
        # A repeat must name the context that the first attempt named, which the log does not hold. The agent refuses
        # any other under the same key, so each that it could have been is tried.
        first_time = turn.context_id if self._shares_ids else turn.conversation
        contexts = list(dict.fromkeys([request.message.context_id, first_time, None]))
        while contexts and (turn.is_answer or turn.saved.get("replica", self.replica_id) == self.replica_id):
            try:
                if not await self.remote.honours_keys():
                    break
                if turn.is_answer:
                    return await self._answer(turn, request, outage)
                request = replace(request, message=replace(request.message, context_id=contexts[0]))
                return await self._relay(turn, self.remote.stream(request, None, outage))
            except Error as error:
                # After a broken connection even a refusal is not `unsent`, so only the lack of a task tells.
                is_invalid = isinstance(error, AgentError) and error.code == Code.INVALID_PARAMS
                if is_invalid and not turn.is_answer and "task" not in turn.saved:
                    del contexts[0]
                elif not error.unsent:
                    raise
                elif outage.may_pass(error):
                    await outage.goes_on(error)
                else:
                    raise OutcomeUnknown(_REPEAT_REFUSED) from error
        if not contexts:
            raise OutcomeUnknown(_REPEAT_REFUSED)
        return await turn.status(State.FAILED, OUTCOME_UNKNOWN)

    async def _answer(self, turn: BackendTurn, request: Send, outage: Outage | None = None) -> None:
        known, outage = await self._known(turn), outage or self.outage(turn)
        try:
            theirs = await self._theirs(known)
        except Error as error:
            error.unsent = True
            raise
        # The agent has stopped waiting, as when its credential came another way, or its question timed out.
        asks_another = request.question and question_in(theirs.metadata) not in (None, request.question)
        if theirs.status.state in TERMINAL or asks_another:
            await self._relay(turn, self.remote.follow(known, outage))
        else:
            known = replace(known, status=theirs.status, history=theirs.history)
            await self._relay(turn, self.remote.stream(request, known, outage))

    async def _known(self, turn: BackendTurn) -> Task:
        """What the log has of the task, in the agent's ids."""
        ours = await turn.task()
        metadata = with_question(ours.metadata, None)
        artifacts = tuple(each for each in ours.artifacts if not each.id.startswith(f"{DRAFT_ID}-{turn.task_id}"))
        ours = replace(ours, artifacts=artifacts)
        return replace(ours, id=turn.saved.get("task", ""), context_id=turn.saved.get("context", ""), metadata=metadata)

    async def _theirs(self, known: Task, outage: Outage | None = None) -> Task:
        """The task as the agent has it. With an `outage`, an agent that is away is waited for."""
        while True:
            try:
                return await self.remote.get(known.id)
            except AgentError:
                return known  # Some agents have no get.
            except Error as error:
                if not (outage and outage.may_pass(error)):
                    raise
                await outage.goes_on(error)

    async def _relay(self, turn: BackendTurn, events: AsyncGenerator[StreamEvent], *, resumed: bool = False) -> None:
        is_answer, draft = turn.is_answer, Draft(f"-{turn.task_id}-{turn.number}", turn.message.text)
        if resumed:
            draft.resume(await turn.task())
        try:
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, Task):
                        await self._remember(turn, event.id, event.context_id)
                    elif isinstance(event, Message) and "task" not in turn.saved:
                        await self._remember(turn, None, event.context_id)
                        await turn.reply(event)
                    else:
                        if is_answer and turn.saved.get("answered") != turn.number:
                            await turn.save({"answered": turn.number}, wait=False)
                        if event.metadata and type(event) is StatusUpdate and (question := question_in(event.metadata)):
                            await turn.save({"question": question}, wait=False)
                        for update in draft.add(event):
                            await turn.emit(update)
            if "note" in turn.saved:  # It may depend on how the turn ended.
                await self._remember(turn, turn.saved["task"], turn.saved.get("context"))
        except TaskNotFound as error:
            if error.unsent and not turn.is_answer:
                raise  # It is the agent's answer to the message, not news of its task.
            await turn.status(State.FAILED, _FORGOTTEN)

    async def _remember(self, turn: BackendTurn, task_id: str | None, context_id: str | None) -> None:
        known = (context_id, self._platform.note(task_id, context_id), self.replica_id)
        context = {key: value for key, value in zip(_OF_CONVERSATION, known, strict=True) if value}
        task = {"task": task_id, **context} if task_id else None
        await turn.save(task, context=context if turn.context_chosen or not task else None, wait=False)

    def _recall(self, turn: BackendTurn) -> None:
        for saved in (turn.context_saved, turn.saved):
            if "note" in saved:
                self._platform.recall(saved.get("task"), saved.get("context"), saved["note"])
