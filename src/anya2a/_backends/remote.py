"""An A2A agent at a URL. Its task and context ids are saved with ours, and never shown."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from msgspec.structs import replace

from anya2a._client.extended import extended_card
from anya2a._client.options import Options
from anya2a._client.remote import Remote
from anya2a._model.card import Capabilities, Card
from anya2a._model.content import Message
from anya2a._model.errors import AgentError, Code, Error, TaskNotCancelable, TaskNotFound
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.task import PAUSED, TERMINAL, ArtifactUpdate, Send, State, Status, StatusUpdate, StreamEvent, Task

_OUTCOME_UNKNOWN = (
    "Outcome unknown: the task was interrupted before the agent confirmed the message. It was not sent again."
)
#: A cancel looks this many times, 50 ms apart, for the agent's task id and then for its task to stop.
_CANCEL_LOOKS = 60


class RemoteAgent(Agent):
    resumes = True

    def __init__(self, options: Options, *, shares_contexts: bool = False) -> None:
        """With `shares_contexts`, a context id that the caller chose reaches the agent unchanged."""
        self.remote = Remote(options)
        self._preset = options.preset
        self._shares_contexts = shares_contexts

    async def card(self) -> Card:
        return await self.remote.card()

    async def extended_card(self) -> Card:
        return await extended_card(self.remote.link)

    async def close(self) -> None:
        await self.remote.aclose()

    async def capabilities(self) -> Capabilities:
        theirs = await self.remote.capabilities()
        # A send that waits shows its task's id only at the end, too late to resume by.
        durable = theirs.streaming or not self._preset.sends_wait
        return replace(theirs, durable_resume=durable and not self._preset.approvals, approvals=self._preset.approvals)

    async def run(self, turn: Turn) -> None:
        self._recall(turn)
        request = await self._request(turn)
        if turn.is_answer:
            await self._answer(turn, request)
            return
        try:
            await self._relay(turn, self.remote.stream(request))
        except AgentError as error:
            ours = request.message.context_id and "context" not in turn.context_saved
            if not (ours and error.unsent and error.code == Code.INVALID_PARAMS and "context" in error.message.lower()):
                raise
            # The agent insists on naming its own contexts.
            await self._relay(
                turn, self.remote.stream(replace(request, message=replace(request.message, context_id=None)))
            )

    async def resume(self, turn: Turn) -> None:
        if "task" not in turn.saved:
            await turn.status(State.FAILED, _OUTCOME_UNKNOWN)
            return
        self._recall(turn)
        known = await self._known(turn)
        unconfirmed = turn.is_answer and turn.saved.get("answered") != turn.number
        if unconfirmed and (await self._theirs(known)).status.state in PAUSED:
            await turn.status(State.FAILED, _OUTCOME_UNKNOWN)
        else:
            await self._relay(turn, self.remote.follow(known))

    async def cancel(self, turn: Turn) -> str | None:
        for _ in range(_CANCEL_LOOKS if self._preset.cancels else 0):
            if "task" in turn.saved:
                break
            await asyncio.sleep(0.05)
        else:
            return "The agent had given no task to cancel, so it was not told. It may still be working."
        self._recall(turn)
        with suppress(TaskNotFound):
            task = await self.remote.cancel(turn.saved["task"])
            for _ in range(_CANCEL_LOOKS):
                if task.status.state in TERMINAL:
                    break
                await asyncio.sleep(0.05)
                task = await self.remote.get(task.id)
            if task.status.state is not State.CANCELED:
                raise TaskNotCancelable(f"The agent's task is {task.status.state}.")
        return None

    async def _request(self, turn: Turn) -> Send:
        """The turn's request, in the agent's ids."""
        message = turn.message
        context = turn.saved.get("context") or turn.context_saved.get("context")
        if context is None and turn.context_chosen and not turn.is_answer:
            context = turn.context_id if self._shares_contexts else turn.conversation
        references = [(await turn.saved_for(each)).get("task", each) for each in message.reference_task_ids]
        message = replace(
            message, task_id=turn.saved.get("task"), context_id=context, reference_task_ids=tuple(references)
        )
        return replace(turn.request, message=message)

    async def _answer(self, turn: Turn, request: Send) -> None:
        known = await self._known(turn)
        try:
            theirs = await self._theirs(known)
        except Error as error:
            error.unsent = True
            raise
        if theirs.status.state in TERMINAL:  # Such as when the credential that it asked for came another way.
            await self._relay(turn, self.remote.follow(known))
        else:
            known = replace(known, status=theirs.status, history=theirs.history)
            await self._relay(turn, self.remote.stream(request, known))

    async def _known(self, turn: Turn) -> Task:
        """What the log has of the task, in the agent's ids."""
        ours = await turn.task()
        return replace(ours, id=turn.saved.get("task", ""), context_id=turn.saved.get("context", ""))

    async def _theirs(self, known: Task) -> Task:
        try:
            return await self.remote.get(known.id)
        except AgentError:
            return known  # Some agents have no get.

    async def _relay(self, turn: Turn, events: AsyncGenerator[StreamEvent]) -> None:
        is_answer = turn.is_answer
        try:
            async with aclosing(events):
                async for event in events:
                    if type(event) is ArtifactUpdate and not is_answer:
                        await turn.emit(event)
                    elif isinstance(event, Task):
                        await self._remember(turn, event.id, event.context_id)
                    elif isinstance(event, Message) and not turn.saved:
                        await self._remember(turn, None, event.context_id)
                        await turn.reply(event)
                    else:
                        if is_answer and turn.saved.get("answered") != turn.number:
                            await turn.save({"answered": turn.number}, wait=False)
                        if isinstance(event, Message) and event.role == "agent":
                            # A stream cannot carry a bare message, and fasta2a says things only in its history.
                            event = StatusUpdate(Status(State.WORKING, event))
                        await turn.emit(event)
            if "note" in turn.saved:  # It may depend on how the turn ended.
                await self._remember(turn, turn.saved["task"], turn.saved.get("context"))
        except TaskNotFound as error:
            if error.unsent and not turn.is_answer:
                raise  # It is the agent's answer to the message, not news of its task.
            await turn.status(
                State.FAILED, "Outcome unknown: the agent does not know this task. It may have restarted."
            )

    async def _remember(self, turn: Turn, task_id: str | None, context_id: str | None) -> None:
        known = {"context": context_id, "note": self._preset.note(task_id, context_id)}
        context = {key: value for key, value in known.items() if value}
        await turn.save({"task": task_id, **context} if task_id else None, context=context, wait=False)

    def _recall(self, turn: Turn) -> None:
        for saved in (turn.context_saved, turn.saved):
            if "note" in saved:
                self._preset.recall(saved.get("task"), saved.get("context"), saved["note"])
