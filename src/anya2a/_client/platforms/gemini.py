"""Gemini CLI's A2A server. Its events give it away, so this is the platform of every agent at a plain URL.

It writes its answer in status messages and keeps no copy. Every turn ends in `input-required`, whether or not it
asks anything. Its memory follows the task, not the context. All that is put into the usual terms here.
"""

import uuid
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from anya2a._client.platforms.base import Platform
from anya2a._client.recent import Recent
from anya2a._model.approval import ToolUse, approves
from anya2a._model.card import Card
from anya2a._model.content import OWN_KEY, Artifact, DataPart, Message, TextPart
from anya2a._model.task import TERMINAL, ArtifactUpdate, State, Status, StatusUpdate, StreamEvent, Task
from anya2a._wire.call import Call, Op

_REMEMBERED = 10_000  # More conversations than one CLI will hold. A hub keeps older ones in its log.
_TOOL_STATUS = {"validating": "started", "success": "completed", "error": "failed", "cancelled": "failed"}
_UNFINISHED = "-"
_CUT_OFF = Status(
    State.FAILED,
    Message((TextPart("The turn was cut off: Gemini CLI's server drops one whose connection closes."),), id="cut-off"),
)


class _Conversation(Struct):
    """One of its tasks, which holds a whole conversation."""

    task_id: str
    #: How its last turn ended. None while one is under way.
    ending: Status | None = None
    #: It can take another message. One that was cut off at a question would never answer.
    ready: bool = False
    waiting: dict[str, ToolUse] = {}
    error: Message | None = None
    artifact_id: str | None = None


class GeminiAware(Platform):
    def __init__(self) -> None:
        self._tasks = Recent[_Conversation](_REMEMBERED)
        self._contexts = Recent[_Conversation](_REMEMBERED)
        self._streams: dict[str, _Conversation] = {}  # By the id of the message that they answer.

    def holds_connections(self, card: Card) -> bool:
        return card.name == "Gemini SDLC Agent"

    def call(self, call: Call) -> Call:
        if call.send is None or not self._tasks:
            return call
        message = call.send.message
        if not message.task_id:
            if (talk := self._contexts.get(message.context_id or "")) and talk.ready:
                message = replace(message, task_id=talk.task_id)
        elif (talk := self._tasks.get(message.task_id)) and talk.waiting:
            outcome = "proceed_once" if approves(message) else "cancel"
            message = replace(message, parts=(DataPart({"callId": next(iter(talk.waiting)), "outcome": outcome}),))
        return replace(call, send=replace(call.send, message=message))

    def event(self, call: Call, event: StreamEvent) -> StreamEvent:
        if not event.metadata:
            return event
        if isinstance(event, Task) and "__persistedState" in event.metadata:
            talk = self._talk(call, event.id, event.context_id)
            if event.status.state in TERMINAL:
                talk.ending, talk.ready = event.status, False
            elif not (call.send or talk.ending or talk in self._streams.values()):  # Another client's.
                if event.status.state is not State.INPUT_REQUIRED:
                    return event
                talk.ending, talk.ready = Status(State.COMPLETED), True
            return Task(event.id, event.context_id, talk.ending or Status(State.WORKING))
        if isinstance(event, StatusUpdate) and isinstance(about := event.metadata.get("coderAgent"), dict):
            update = _translated(self._talk(call, event.task_id, event.context_id), about.get("kind"), event)
            return replace(update, task_id=event.task_id, context_id=event.context_id)
        return event

    def closed(self, call: Call) -> None:
        if call.send and (talk := self._streams.pop(call.send.message.id, None)):
            talk.ending = talk.ending or _CUT_OFF

    def note(self, task_id: str | None, context_id: str | None) -> str | None:
        talk = self._tasks.get(task_id or "")
        return None if talk is None else talk.task_id if talk.ready else _UNFINISHED

    def recall(self, task_id: str | None, context_id: str | None, note: str) -> None:
        if note != _UNFINISHED:
            talk = self._tasks.setdefault(note, _Conversation(note, Status(State.COMPLETED), ready=True))
            self._contexts.setdefault(context_id or "", talk)
        elif task_id:
            self._tasks.setdefault(task_id, _Conversation(task_id, _CUT_OFF))

    def _talk(self, call: Call, task_id: str, context_id: str) -> _Conversation:
        self.approvals = True
        talk = self._tasks.setdefault(task_id, _Conversation(task_id))
        self._contexts.setdefault(context_id, talk)
        if call.send and call.op is Op.STREAM and call.send.message.id not in self._streams:
            self._streams[call.send.message.id] = self._contexts[context_id] = talk
            talk.ending, talk.ready, talk.error, talk.artifact_id = None, False, None, None
        return talk


def _translated(talk: _Conversation, kind: Any, event: StatusUpdate) -> StatusUpdate | ArtifactUpdate:
    status, said = event.status, event.status.message
    data = next((part.data for part in said.parts if isinstance(part, DataPart)), None) if said else None
    if status.state in TERMINAL:
        talk.ending = status
    elif kind == "text-content" and said:
        append, talk.artifact_id = bool(talk.artifact_id), talk.artifact_id or str(uuid.uuid4())
        return ArtifactUpdate(Artifact(talk.artifact_id, said.parts), append)
    elif kind == "thought":
        return StatusUpdate(Status(State.WORKING), {OWN_KEY: {"thought": data}})
    elif isinstance(data, dict) and isinstance(request := data.get("request"), dict):
        name, state = str(request.get("name")), str(data.get("status"))
        title = (data.get("confirmationDetails") or {}).get("title", name)
        use, talk.artifact_id = ToolUse(str(request.get("callId")), name, title, request.get("args")), None
        if state == "awaiting_approval":
            talk.waiting[use.id] = use
        else:
            talk.waiting.pop(use.id, None)
        if state in _TOOL_STATUS:
            return use.report(_TOOL_STATUS[state])
    elif status.state is State.INPUT_REQUIRED and not event.provisional:
        if error := said or talk.error:
            talk.ending = Status(State.FAILED, error)
        elif use_waiting := next(iter(talk.waiting.values()), None):
            question = Message(use_waiting.question("Gemini CLI"), id=use_waiting.id)
            talk.ending = Status(State.INPUT_REQUIRED, question, status.timestamp)
        else:
            talk.ending = Status(State.COMPLETED)
        talk.ready = not talk.waiting
    elif said and "error" in (event.metadata or ()):
        talk.error = said
    return StatusUpdate(talk.ending or Status(State.WORKING))
