"""Find an agent's answer, wherever it put it, and say each piece once.

The answer is the text of the turn's artifacts, less reasoning. With none it is the closing message, and with no text
at all it is the data. `Draft` first makes an artifact of an answer that is in other messages.
"""

from collections.abc import Hashable
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from anya2a._model import habits
from anya2a._model.approval import tool_note
from anya2a._model.card import Flaw
from anya2a._model.content import Artifact, Message, Part, TextPart, Value, data_as_text, text_of
from anya2a._model.draft import Draft, since_last_user_message, words_of
from anya2a._model.fold import Fold, withdraws
from anya2a._model.marks import content_of, is_notice, is_tool_use, reasoning_in
from anya2a._model.passages import are_apart, continues, revises
from anya2a._model.questions import question_in
from anya2a._model.task import (
    PAUSED,
    SETTLED,
    ArtifactUpdate,
    Send,
    State,
    Status,
    StatusUpdate,
    StreamEvent,
    Task,
    Update,
)
from anya2a._model.usage import Usage, usage_in

_UNWORDED_QUESTIONS = {
    State.INPUT_REQUIRED: "The agent needs more input.",
    State.AUTH_REQUIRED: "The agent needs you to authenticate.",
}
NO_ANSWER = "The agent completed the task with no answer."
_REWRITTEN = "\n[The agent rewrote its answer. The new one follows.]\n"
#: Characters by which a rewritten answer must overlap the end of the old one, to count as going on from it.
_OVERLAP = 8

Kind = Literal["text", "artifact", "status", "question", "usage", "reasoning"]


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
    #: The progress report, the reasoning, the question, or why the task failed.
    note: str = ""
    #: The files or data that just arrived, when `kind` is "artifact".
    artifact: Artifact | None = None
    #: The counts that the agent reported for the turn, when `kind` is "usage". Often empty.
    usage: Usage = {}
    #: How many characters at the start of `text`, or of a question, have been given as text already.
    repeats: int = 0

    @property
    def unsaid(self) -> str:
        """What to add to an output that cannot take text back, such as a pipe."""
        return self.text[self.repeats :]

    @property
    def starts_over(self) -> bool:
        """Whether `unsaid` begins the answer again, and does not go on from what was given."""
        return self.replaces and not self.repeats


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
    usage: Usage = {}
    #: Give it with the answer, which is then refused if the task has gone on to another question.
    question_id: str | None = None
    #: The whole question, with any data or files that came with its text.
    question_parts: tuple[Part, ...] = ()


class Answer:
    """The one projection of a turn: `Event`s as they come, and a `Reply`. Given several turns, it holds the latest."""

    def __init__(self, *, whole_task: bool = False) -> None:
        self._whole_task = whole_task  # What the task held before the stream counts as answer too.
        self._fold = Fold(Task("", "", Status(State.SUBMITTED)))
        self._opened = False
        self.task_id: str | None = None
        self.context_id: str | None = None
        self._earlier: dict[str, str] = {}  # Text from earlier turns, by artifact.
        self._begin_turn()

    def _begin_turn(self, asked: str = "") -> None:
        #: The files and data that came in this turn.
        self.attached: list[Part] = []
        #: The latest report of progress, question or reason.
        self.note = ""
        #: The text for an output that cannot take any back. It only ever grows.
        self.piped: list[str] = []
        self._settled = False
        self._draft = Draft(asked=asked)
        self._said: dict[str, list[str]] = {}  # The answer's text, by artifact.
        self._joined: set[str] = set()  # Artifacts that go on from the one before, with no line break.
        self._last_said = ""
        self._withdrawn: str | None = None  # The text that was given, while its replacement is awaited.
        self._given: list[str] = []  # Each event's `unsaid`, since the last that started over.
        self._reached: int | None = None  # How far into that a rewritten answer has come, while it repeats it.
        self._other_parts: dict[str, list[Part]] = {}
        self._tool_use: list[Part] = []  # The last record of it. An agent may give a tool's result and nothing else.
        self._from_messages: list[Artifact] = []
        self._usage: Usage = {}

    @property
    def habits(self) -> dict[Flaw, None]:
        """What had to be read around."""
        return self._draft.habits

    @classmethod
    def within(cls, task_id: str = "", context_id: str = "") -> "Answer":
        """For a task's events as the log has them, with no task before them."""
        answer = cls()
        answer.add(Task(task_id, context_id, Status(State.WORKING)))
        return answer

    def add(self, event: StreamEvent | Send) -> list[Event]:
        if isinstance(event, Send) or (self._settled and self._fold.status.state in PAUSED):
            for key, pieces in self._said.items():
                self._earlier[key] = self._earlier.get(key, "") + "".join(pieces)
            self._begin_turn(event.message.text if isinstance(event, Send) else "")
            self._fold.add(StatusUpdate(Status(State.WORKING)))
        steps = [] if isinstance(event, Send) else self._read(event)
        for step in steps:
            self._settled = step.kind == "usage"
            self.note = step.note if step.note and step.kind != "reasoning" else self.note
            if step.text:
                self.piped.append(_REWRITTEN + step.text if step.starts_over else step.unsaid)
        return steps

    def _read(self, event: StreamEvent) -> list[Event]:
        # The task that opens a follow-up holds the last turn's usage.
        if event.metadata and (self._whole_task or not isinstance(event, Task)):
            self._usage = usage_in(event.metadata) or self._usage
        if isinstance(event, Task):
            return self._open(event)
        if isinstance(event, Message) and not self._opened:
            self.context_id = event.context_id
            event = StatusUpdate(Status(State.COMPLETED, event))
        return self._take(event)

    def reply(self) -> Reply:
        status = self._fold.status
        note = words_of(status.message)
        question = note or _UNWORDED_QUESTIONS[status.state] if status.state in PAUSED else None
        ended_badly = status.state in (State.FAILED, State.REJECTED, State.CANCELED, State.UNKNOWN)
        reason = note or f"The task is {status.state}." if ended_badly else None
        task = self._fold.task()
        artifacts, asked = (*task.artifacts, *self._from_messages), question and question_in(task.metadata)
        said = content_of(status.message) if question and status.message else ()
        return Reply(
            state=status.state,
            text=self.text or question or reason or "",
            task_id=self.task_id,
            context_id=self.context_id,
            question=question,
            reason=reason,
            artifacts=artifacts,
            usage=self._usage,
            question_id=asked,
            question_parts=(said or (TextPart(question),)) if question else (),
        )

    @property
    def text(self) -> str:
        said, joined = self._said.items(), self._joined
        texts = [("" if key in joined else "\n") + text for key, pieces in said if (text := "".join(pieces))]
        return "".join(texts).removeprefix("\n")

    def _open(self, task: Task) -> list[Event]:
        if not self._opened:
            self._draft = Draft(asked=next((each.text for each in reversed(task.history) if each.role == "user"), ""))
        self._fold, self._opened = Fold(task), True
        self.task_id, self.context_id = task.id or None, task.context_id or None
        if not self._whole_task:
            self._earlier = {artifact.id: text_of(content_of(artifact), "") for artifact in task.artifacts}
            return self._take(StatusUpdate(task.status))
        self._fold = Fold(replace(task, status=Status(State.WORKING), artifacts=()))
        artifacts = [ArtifactUpdate(artifact, False, task.status.state in SETTLED) for artifact in task.artifacts]
        updates: list[Update] = [*artifacts, *since_last_user_message(task.history), StatusUpdate(task.status)]
        events = [event for update in updates for event in self._take(update)]
        return [replace(event, state=task.status.state) for event in events]

    def _take(self, event: Update) -> list[Event]:
        if (
            type(event) is StatusUpdate
            and event.status.state not in SETTLED
            and not (event.status.message or event.metadata)
        ):
            self._fold.add(event)
            return [self._event("status")]
        events = []
        for update in self._draft.add(event):
            if isinstance(update, ArtifactUpdate):
                self._fold.add(update)
                events += self._artifact(update)
            elif isinstance(update, StatusUpdate):
                if thought := update.status.message and reasoning_in(update.status.message):
                    events.append(self._event("reasoning", note=thought))
                if not isinstance(event, Message):
                    self._fold.add(update)
                    events += self._status(update)
        return events

    def _artifact(self, update: ArtifactUpdate) -> list[Event]:
        artifact, events = update.artifact, []
        if withdraws(update):
            if artifact.id in self._said:
                self._withdrawn = self.text
                del self._said[artifact.id]
            return []
        is_reasoning = artifact.id in self._draft.reasoning
        parts = () if is_reasoning else content_of(artifact)
        if len(parts) < len(artifact.parts) and (thought := artifact.text if is_reasoning else reasoning_in(artifact)):
            self.habits[habits.REASONING] = None
            events.append(self._event("reasoning", note=thought))
        if len(parts) < len(artifact.parts):
            self._tool_use = list(filter(is_tool_use, artifact.parts)) or self._tool_use
        text = text_of(parts, "")
        is_snapshot = artifact.id not in self._said and self._supersedes(artifact, text)
        if is_snapshot:
            self._said[artifact.id], self._last_said = self._said.pop(self._last_said), artifact.id
            self.habits[habits.SNAPSHOT_IDS] = None
        events += (self._say if update.append and not is_snapshot else self._rewrite)(artifact.id, text)
        others: list[Part] = [part for part in parts if type(part) is not TextPart]
        if others:
            known = self._other_parts.setdefault(artifact.id, [])
            if not update.append and others[: len(known)] == known:
                others = others[len(known) :]
            elif not update.append:
                known.clear()
            known.extend(others)
            events += self._attach(artifact, others)
        return events

    def _attach(self, artifact: Artifact, parts: list[Part]) -> list[Event]:
        self.attached += parts
        return [self._event("artifact", artifact=replace(artifact, parts=tuple(parts)))] if parts else []

    def _rewrite(self, key: str, text: str) -> list[Event]:
        if text and key not in self._said and self._is_repeat(text.strip()):
            self.habits[habits.REPEATED] = None
            return []
        before = self._earlier.get(key, "") + "".join(self._said.get(key, ()))
        if text.startswith(before):
            return self._say(key, text[len(before) :])
        self._earlier.pop(key, None)
        if key not in self._said:
            return self._say(key, text)
        self._said[key] = [text]
        return self._replace()

    def _supersedes(self, artifact: Artifact, text: str) -> bool:
        """Whether a new artifact is the last one again, as it now stands."""
        key = self._last_said
        if not text or key != next(reversed(self._said), None) or key in self._joined or artifact.id in self._earlier:
            return False
        old = "".join(self._said[key])
        if habits.SNAPSHOT_IDS in self.habits and (text == old or revises(old, text)):
            return self._is_named(key, artifact.name)
        # A short token may well begin like the one before it: "1", "12".
        unlikely = len(old) > 3 or " " in text.strip() or (old.isalpha() and not old.islower())
        return unlikely and text.startswith(old) and text.strip() != old.strip() and self._is_named(key, artifact.name)

    def _is_named(self, key: str, name: str | None) -> bool:
        artifact = self._fold.artifact(key)
        return artifact is not None and artifact.name == name

    def _is_repeat(self, text: str) -> bool:
        """Whether it is the chunks again, whole. A short text may well be in two artifacts on purpose."""
        last = self._said.get(self._last_said, ())
        if len(last) < 2 and " " not in text:
            return False
        in_tokens = bool(self._joined) and len(text) >= len(self._joined)
        return text == "".join(last).strip() or (in_tokens and text == self.text.strip())

    def _say(self, key: str, text: str) -> list[Event]:
        if not text:
            return []
        gap = ""
        if key != self._last_said and (last := self._said.get(self._last_said)):
            in_tokens = self._joined and not are_apart(last[-1], text)
            goes_on = in_tokens or continues(last[0] if text[0].isalnum() else "", text)
            if goes_on and key not in self._said and len(last) == 1:
                self._joined.add(key)
                self.habits[habits.CHUNK_IDS] = None
            else:
                gap = "\n"
        self._last_said = key
        self._said.setdefault(key, []).append(text)
        text, repeats = gap + text, 0
        if (old := self._withdrawn) is not None:
            self._withdrawn = None
            if not self.text.startswith(old):
                return self._replace()
            text = self.text[len(old) :]
        if self._reached is None:
            self._given.append(text)
        elif self._given[0].startswith(text, self._reached):
            self._reached, repeats = self._reached + len(text), len(text)
        elif text.startswith(rest := self._given[0][self._reached :]):
            self._reached, repeats = None, len(rest)
            self._given.append(text[repeats:])
        else:
            return self._replace()
        state = self._fold.status.state
        return [Event("text", state, self.task_id, self.context_id, text, repeats=repeats)] if text else []

    def _replace(self) -> list[Event]:
        """The whole answer, and how much of it has been given."""
        self.habits[habits.REWRITTEN] = None
        text, given = self.text, "".join(self._given)
        if text.strip() and (at := given.find(text.strip())) >= 0:
            self._given, self._reached, repeats = [given], at + len(text.strip()), len(text)
        else:
            at = given.find(text[:_OVERLAP], max(len(given) - len(text), 0))
            repeats = len(given) - at if at >= 0 and text.startswith(given[at:]) else 0
            self._given, self._reached = [given, text[repeats:]] if repeats else [text], None
        return [replace(self._event("text"), text=text, replaces=True, repeats=repeats)]

    def _status(self, update: StatusUpdate) -> list[Event]:
        state, message = update.status.state, update.status.message
        if state not in SETTLED:
            note = words_of(message) if message and message.role == "agent" else ""
            return [self._event("status", note=note or tool_note(update))]
        events, note = [], words_of(message)
        if state is State.COMPLETED or (state in PAUSED and message is None):
            events, note = self._closing(message if message and not is_notice(message) else Message(())), ""
        if state is State.COMPLETED and not (self._said or self.attached):
            note, self.habits[habits.NO_ANSWER] = NO_ANSWER, None
        if state in PAUSED:
            asked = self._event("question", note=note or _UNWORDED_QUESTIONS[state])
            events.append(replace(asked, repeats=len(note) if self.text.rstrip().endswith(note.strip()) else 0))
        else:
            events.append(self._event("status", note=note))
        return [*events, Event("usage", state, self.task_id, self.context_id, usage=self._usage)]

    def _closing(self, message: Message) -> list[Event]:
        """Take from the closing message what the turn's artifacts did not give."""
        if self._said and not message.parts:
            return []
        events, parts = [], list(content_of(message))
        delivered = [part for each in self._other_parts.values() for part in each]
        known = set(map(hashable, delivered)) if any(type(part) is not TextPart for part in parts) else ()
        parts = [part for part in parts if (not self._said if type(part) is TextPart else hashable(part) not in known)]
        if parts:
            artifact = Artifact(message.id or "message", tuple(parts))
            self._from_messages.append(artifact)
            events = self._say(artifact.id, words_of(message) if artifact.text else "")
            events += self._attach(artifact, [part for part in parts if type(part) is not TextPart])
        if not self._said:
            tool_use = list(filter(is_tool_use, message.parts)) or self._tool_use
            events += self._say("data", data_as_text([*delivered, *parts] or tool_use))
        return events

    def _event(self, kind: Kind, *, note: str = "", artifact: Artifact | None = None) -> Event:
        return Event(kind, self._fold.status.state, self.task_id, self.context_id, note=note, artifact=artifact)


def hashable(value: object) -> Hashable:
    """A part, or JSON, in a form that a set can hold. Equal values have equal forms."""
    if isinstance(value, Struct):
        return type(value), *map(hashable, astuple(value))
    if isinstance(value, dict):
        return frozenset(zip(value, map(hashable, value.values()), strict=True))
    return tuple(map(hashable, value)) if isinstance(value, list) else value


def reply_of(task: Task) -> Reply:
    answer = Answer(whole_task=True)
    answer.add(task)
    return answer.reply()
