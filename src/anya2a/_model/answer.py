"""Find an agent's answer, wherever it put it, and say each piece once.

Agents answer in artifacts, in the closing status, in their history, or in several at once. Artifacts
take priority, and the other places count only when the turn's artifacts hold no text.
"""

from collections.abc import Hashable
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from anya2a._model.approval import tool_note
from anya2a._model.content import OWN_KEY, Artifact, Message, Metadata, Part, TextPart, Value, data_as_text
from anya2a._model.fold import Fold
from anya2a._model.questions import question_in
from anya2a._model.task import PAUSED, SETTLED, ArtifactUpdate, State, Status, StatusUpdate, StreamEvent, Task

_UNWORDED_QUESTIONS = {
    State.INPUT_REQUIRED: "The agent needs more input.",
    State.AUTH_REQUIRED: "The agent needs you to authenticate.",
}


Kind = Literal["text", "artifact", "status", "question", "usage"]


class Event(Value, frozen=True):
    """One step of a streamed answer."""

    kind: Kind
    state: State
    task_id: str | None
    context_id: str | None
    #: New text of the answer. Empty unless `kind` is "text".
    text: str = ""
    #: The agent rewrote what it had said, and `text` is the whole answer so far.
    replaces: bool = False
    #: The progress report, the question, or why the task failed.
    note: str = ""
    #: The files or data that just arrived, when `kind` is "artifact".
    artifact: Artifact | None = None
    #: The counts that the agent reported for the turn, when `kind` is "usage". Often empty.
    usage: dict[str, float] = {}


class Reply(Value, frozen=True):
    """How a turn ended."""

    state: State
    #: The turn's answer. Where it has none, its question or the reason it failed.
    text: str
    task_id: str | None
    context_id: str | None
    #: What the agent asks, when it waits for input or authentication.
    question: str | None = None
    #: Why the task failed, was rejected or was canceled.
    reason: str | None = None
    #: All the task's artifacts. An answer that came as a message is one too.
    artifacts: tuple[Artifact, ...] = ()
    #: The counts that the agent reported for the turn. Often empty.
    usage: dict[str, float] = {}
    #: Give it with the answer, which is then refused if the task has gone on to another question.
    question_id: str | None = None


class Answer:
    """Turns one stream into `Event`s and a `Reply`."""

    def __init__(self, *, whole_task: bool = False) -> None:
        self._whole_task = whole_task  # What the task held before the stream counts as answer too.
        self._fold = Fold(Task("", "", Status(State.SUBMITTED)))
        self._opened = False
        self.task_id: str | None = None
        self.context_id: str | None = None
        self._earlier: dict[str, str] = {}  # Text from earlier turns, by artifact.
        self._said: dict[str, list[str]] = {}  # Text given out, by artifact.
        self._last_said = ""
        self._other_parts: dict[str, list[Part]] = {}
        self._asides: list[Message] = []  # Agent messages before the closing one.
        self._from_messages: list[Artifact] = []
        self._usage: dict[str, float] = {}

    def add(self, event: StreamEvent) -> list[Event]:
        # The task that opens a follow-up holds the last turn's usage.
        if event.metadata and (self._whole_task or not isinstance(event, Task)):
            self._usage = _usage(event.metadata) or self._usage
        if isinstance(event, ArtifactUpdate):
            self._fold.add(event)
            return self._artifact(event.artifact, event.append)
        if isinstance(event, Task):
            return self._open(event)
        if isinstance(event, Message):
            if self._opened:
                self._asides += [] if is_notice(event) else [event]
                return []
            self.context_id = event.context_id
            event = StatusUpdate(Status(State.COMPLETED, event))
        self._fold.add(event)
        return self._status(event.status, tool_note(event))

    def reply(self) -> Reply:
        status = self._fold.status
        note = status.message.text if status.message else ""
        question = note or _UNWORDED_QUESTIONS[status.state] if status.state in PAUSED else None
        ended_badly = status.state in (State.FAILED, State.REJECTED, State.CANCELED, State.UNKNOWN)
        reason = note or f"The task is {status.state}." if ended_badly else None
        task = self._fold.task()
        artifacts, asked = (*task.artifacts, *self._from_messages), question and question_in(task.metadata)
        text = self._text() or question or reason or ""
        return Reply(status.state, text, self.task_id, self.context_id, question, reason, artifacts, self._usage, asked)

    def _open(self, task: Task) -> list[Event]:
        self._fold, self._opened = Fold(task), True
        self.task_id, self.context_id = task.id or None, task.context_id or None
        if not self._whole_task:
            self._earlier = {artifact.id: artifact.text for artifact in task.artifacts}
            return self._status(task.status)
        self._asides = [message for message in since_last_user_message(task.history) if not is_notice(message)]
        events = [event for artifact in task.artifacts for event in self._artifact(artifact, append=False)]
        return events + self._status(task.status)

    def _artifact(self, artifact: Artifact, append: bool) -> list[Event]:
        events = self._say(artifact.id, artifact.text) if append else self._rewrite(artifact.id, artifact.text)
        others: list[Part] = [part for part in artifact.parts if type(part) is not TextPart]
        if others:
            known = self._other_parts.setdefault(artifact.id, [])
            if not append and others[: len(known)] == known:
                others = others[len(known) :]
            elif not append:
                known.clear()
            known.extend(others)
            if others:
                events.append(self._event("artifact", artifact=replace(artifact, parts=tuple(others))))
        return events

    def _rewrite(self, key: str, text: str) -> list[Event]:
        streamed = self._said.get(self._last_said, ())
        if text and key not in self._said and len(streamed) > 1 and text == "".join(streamed):
            return []  # The chunks again, whole, under another id.
        before = self._earlier.get(key, "") + "".join(self._said.get(key, ()))
        if text.startswith(before):
            return self._say(key, text[len(before) :])
        self._earlier.pop(key, None)
        if key not in self._said:
            return self._say(key, text)
        self._said[key] = [text]
        return [self._event("text", text=self._text(), replaces=True)]

    def _say(self, key: str, text: str) -> list[Event]:
        if not text:
            return []
        separator = "\n" if self._said and key != self._last_said else ""
        self._last_said = key
        self._said.setdefault(key, []).append(text)
        return [Event("text", self._fold.status.state, self.task_id, self.context_id, separator + text)]

    def _status(self, status: Status, tool: str = "") -> list[Event]:
        message = status.message
        note = message.text if message else ""
        if status.state not in SETTLED:
            if message and not is_notice(message):
                self._asides.append(message)
            return [self._event("status", note=note or tool)]
        events = []
        if status.state is State.COMPLETED:
            events = self._from_elsewhere(
                [message] if message and message.parts and not is_notice(message) else self._asides
            )
            note = ""
        elif message is None and status.state in PAUSED:
            events = self._from_elsewhere(self._asides)
        if status.state in PAUSED:
            events.append(self._event("question", note=note or _UNWORDED_QUESTIONS[status.state]))
        else:
            events.append(self._event("status", note=note))
        return [*events, Event("usage", status.state, self.task_id, self.context_id, usage=self._usage)]

    def _from_elsewhere(self, messages: list[Message]) -> list[Event]:
        """Take from messages what the turn's artifacts did not give."""
        if self._said and not messages:
            return []
        events = []
        delivered = [part for parts in self._other_parts.values() for part in parts]
        parts = [part for message in messages for part in message.parts]
        known = set(map(hashable, delivered)) if any(type(part) is not TextPart for part in parts) else ()
        parts = [part for part in parts if (not self._said if type(part) is TextPart else hashable(part) not in known)]
        if parts:
            artifact = Artifact(messages[0].id or "message", tuple(parts))
            self._from_messages.append(artifact)
            text = messages[0].text if len(messages) == 1 and artifact.text else artifact.text
            events = self._say(artifact.id, text)
            if others := tuple(part for part in parts if type(part) is not TextPart):
                events.append(self._event("artifact", artifact=replace(artifact, parts=others)))
        if not self._said:
            events += self._say("data", data_as_text([*delivered, *parts]))
        return events

    def _text(self) -> str:
        return "\n".join("".join(pieces) for pieces in self._said.values())

    def _event(
        self,
        kind: Kind,
        *,
        text: str = "",
        replaces: bool = False,
        note: str = "",
        artifact: Artifact | None = None,
    ) -> Event:
        return Event(kind, self._fold.status.state, self.task_id, self.context_id, text, replaces, note, artifact)


def is_notice(message: Message) -> bool:
    """Whether it is a gateway's own note on progress, and not the agent's words."""
    own = (message.metadata or {}).get(OWN_KEY)
    return isinstance(own, dict) and "notice" in own


def hashable(value: object) -> Hashable:
    """A part, or JSON, in a form that a set can hold. Equal values have equal forms."""
    if isinstance(value, Struct):
        return type(value), *map(hashable, astuple(value))
    if isinstance(value, dict):
        return frozenset(zip(value, map(hashable, value.values()), strict=True))
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def _usage(metadata: Metadata) -> dict[str, float]:
    """A2A has no field for usage. `usage` is the common habit, and the other key is Google ADK's."""
    stated = metadata.get("usage") or metadata.get("adk_usage_metadata")
    counts = stated.items() if isinstance(stated, dict) else ()
    return {key: value for key, value in counts if isinstance(value, int | float) and not isinstance(value, bool)}


def since_last_user_message(history: tuple[Message, ...]) -> list[Message]:
    start = len(history)
    while start and history[start - 1].role == "agent":
        start -= 1
    return list(history[start:])


def reply_of(task: Task) -> Reply:
    answer = Answer(whole_task=True)
    answer.add(task)
    return answer.reply()
