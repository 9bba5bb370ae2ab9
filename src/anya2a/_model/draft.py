"""Put an answer that comes in statuses or messages where the specification has it: in an artifact.

That artifact is the draft. The first of the agent's own artifacts that has text withdraws it. Those pass unchanged,
except that a chunk which plainly lacks `append` is given it. A second `Draft` finds the same answer in what comes out,
so a relay and its readers agree.
"""

from functools import cached_property

from msgspec.structs import replace

from anya2a._model import habits
from anya2a._model.card import Flaw
from anya2a._model.chunks import Chunks
from anya2a._model.content import Artifact, FilePart, Message, Part, TextPart, data_as_text
from anya2a._model.fold import DRAFT_ID, withdrawal
from anya2a._model.marks import content_of, is_notice, is_reasoning, is_token, is_tool_use
from anya2a._model.passages import Passages, continues, revises
from anya2a._model.remarks import signs_off
from anya2a._model.task import PAUSED, SETTLED, ArtifactUpdate, State, Status, StatusUpdate, Task, Update


class Draft:
    """One turn. A message comes out bare if its text is in the draft, and otherwise as a working status."""

    def __init__(self, relayed_as: str = "", asked: str = "") -> None:
        """A relay names the turn, since it stores the draft beside those of other turns. `asked` is the user's text."""
        self.id = DRAFT_ID + relayed_as
        self._relays = bool(relayed_as)
        self.habits: dict[Flaw, None] = {}
        #: The ids of the artifacts that are marked as reasoning. Their later chunks need not be.
        self.reasoning: set[str] = set()
        self._asked = asked
        self._attached: list[Part] = []
        self._open: str | None = None  # The id of the draft that has been begun, here or by a relay before us.
        self._has_artifact = self._has_text = False
        self._chunks: dict[str, Chunks] = {}  # Of each artifact that is open.

    @cached_property
    def _passages(self) -> Passages:
        return Passages(self.habits, self._asked)

    @cached_property
    def _later(self) -> Passages:
        """What is said once the answer is in an artifact."""
        return Passages({})

    def resume(self, task: Task) -> None:
        """Take in what came out of an earlier `Draft` of this turn."""
        for artifact in task.artifacts:
            if artifact.id == self.id:
                self._passages.add(artifact.text, "", token=True)
                self._open = self.id
        if not self._open:
            for artifact in task.artifacts:
                self.add(ArtifactUpdate(artifact, last_chunk=True))
            for message in since_last_user_message((*task.history, *filter(None, [task.status.message]))):
                self.add(message)

    def add(self, update: Update) -> list[Update]:
        if isinstance(update, ArtifactUpdate):
            return self._artifact(self._appended(update))
        if isinstance(update, Message):
            if update.role == "user":
                return [update]
            update = StatusUpdate(Status(State.WORKING, update))
        state, message = update.status.state, update.status.message
        if state in SETTLED:
            is_answered = state is State.COMPLETED and self._has_text and not (message or self._attached)
            return [update] if is_answered else self._close(update)
        if message and message.role == "user":
            self.habits[habits.ECHO] = None
        elif message and not is_notice(message):
            return self._message(message, update)
        elif update.metadata:
            self._passages.interrupt(surely=False)
        return [update]

    def _appended(self, update: ArtifactUpdate) -> ArtifactUpdate:
        key = update.artifact.id
        if key.startswith(DRAFT_ID) or (update.last_chunk and key not in self._chunks):
            return update if update.omits_append == "no" else replace(update, omits_append="no")
        chunks = self._chunks.pop(key, None) or Chunks(self.habits)
        if not update.last_chunk:
            self._chunks[key] = chunks
        return chunks.add(update)

    def _artifact(self, update: ArtifactUpdate) -> list[Update]:
        artifact = update.artifact
        if artifact.metadata and is_reasoning(artifact):
            self.reasoning.add(artifact.id)
        if (self._has_text and not self._open) or artifact.id in self.reasoning:
            return [update]
        if artifact.id.startswith(DRAFT_ID):
            # A relay knows what the user said, so it may have left out what we took for the start of the answer.
            ours = [withdrawal(self.id)] if self._open == self.id != artifact.id else []
            self._has_text, self._open = True, None if update.last_chunk else artifact.id
            return [*ours, update]
        parts = content_of(artifact)
        texts = [part.text for part in parts if type(part) is TextPart]
        self._has_artifact |= len(texts) < len(parts)
        if not any(map(str.strip, texts)):
            return [update]
        begun, self._open, self._has_text = self._open, None, True
        return [withdrawal(begun), update] if begun else [update]

    def _message(self, message: Message, update: StatusUpdate) -> list[Update]:
        parts, passages = content_of(message), self._passages
        self._attached += [part for part in parts if type(part) is not TextPart]
        text = _text(parts)
        if text and self._has_text and not self._open:
            self._later.add(text, message.id, token=is_token(message))
        is_text = bool(text) and not self._has_text and not passages.is_progress(text)
        gained = passages.add(text, message.id, token=is_token(message)) if is_text else ""
        if not is_text or any(map(is_tool_use, message.parts)):
            passages.interrupt(surely=any(map(is_tool_use, message.parts)))
        if not (is_text and passages.flowing):
            return [update]
        chunks: list[Update] = []
        if gained != "" or not self._open:
            append = bool(self._open and gained)
            part = TextPart(gained if append and gained else passages.text)
            chunks, self._open = [ArtifactUpdate(Artifact(self.id, (part,)), append, False, update.metadata)], self.id
        if rest := tuple(part for part in message.parts if type(part) is not TextPart or part not in parts):
            return [*chunks, _with_message(update, replace(message, parts=rest))]
        return [*chunks, message]

    def _close(self, update: StatusUpdate) -> list[Update]:
        state, closing = update.status.state, update.status.message
        parts = content_of(closing) if closing and not is_notice(closing) else ()
        said, before = _text(parts), list[Update]()
        only_text = closing is None or all(type(part) is TextPart for part in closing.parts)
        is_bare = only_text and not (closing and closing.text)
        if state in PAUSED and is_bare and (question := self._question()):
            self.habits[habits.BARE_PAUSE] = None
            update = _with_message(update, Message((TextPart(question),), id=self.id + "-question"))
        if self._open == self.id and not self._has_text:
            last = ArtifactUpdate(Artifact(self.id, (TextPart(""),)), True, True)
            if closing and state is State.COMPLETED and said:
                last = self._last_chunk(said)
                if only_text:
                    before, parts, update = [closing], (), _with_message(update, None)
            before, self._open, self._has_text = [last, *before], None, True
        # What came before a bare pause goes with its question. A reader shows it, but it is no artifact to keep.
        asked_before = state in PAUSED and closing is None and not self._relays
        text = "" if self._has_text or state in PAUSED else self._passages.answer if said else self._passages.text
        signed_off = signs_off(text, said)
        if (parts and not signed_off) or not (state is State.COMPLETED or asked_before):
            return [*before, update]
        has_own = self._has_artifact or (self._has_text and not before)
        # Beside an agent's own artifacts, data in a status is progress.
        attached = [part for part in self._attached if not has_own or type(part) is FilePart]
        closing_parts = [part for part in parts if type(part) is not TextPart]
        self._attached, self._passages = [], Passages(self.habits)
        if not (parts := (*([TextPart(text)] if text else []), *attached)):
            return [*before, update]
        if not has_own:
            self.habits[habits.IN_MESSAGES] = None
            return [*before, ArtifactUpdate(Artifact(self.id + "-parts" * bool(before), parts), False, True), update]
        if state is State.COMPLETED:
            before += [closing] if closing and signed_off else []
            update = _with_message(update, Message((*parts, *closing_parts), id=self.id))
        return [*before, update]

    def _question(self) -> str:
        """What was said before a pause that has no words. Beside an artifact, it must read as a question."""
        if not self._has_text:
            return self._passages.answer
        last = self._later.answer.rstrip().rpartition("\n")[2]
        return last if "?" in last or "\uff1f" in last else ""

    def _last_chunk(self, closing: str) -> ArtifactUpdate:
        """A closing message is the answer, unless it signs off, ends the draft's last sentence, or is an afterword."""
        draft = self._passages.text
        is_over = draft.rstrip().endswith((".", "!", "?", "\u3002"))
        is_other = closing.strip(". \n") not in draft and not revises(draft, closing)
        if closing.startswith(draft) or signs_off(draft, closing):
            text, append = closing[len(draft) :] if closing.startswith(draft) else "", True
        elif continues(draft, closing) and not draft.endswith((". ", "! ", "? ")):
            text, append = closing, True
        elif is_over and is_other and len(closing) < len(draft):
            text, append = "\n" * (not draft.endswith("\n")) + closing, True
        else:
            text, append = closing, False
        return ArtifactUpdate(Artifact(self.id, (TextPart(text),)), append, True)


def _with_message(update: StatusUpdate, message: Message | None) -> StatusUpdate:
    return replace(update, status=replace(update.status, message=message))


def _text(parts: tuple[Part, ...]) -> str:
    """A message's text parts are lines, unless they are tokens."""
    texts = [part.text for part in parts if type(part) is TextPart and part.text]
    return ("" if any(map(continues, texts, texts[1:])) else "\n").join(texts)


def words_of(message: Message | None) -> str:
    """What a message says, less reasoning. With no text, its data as JSON."""
    if message is None or is_reasoning(message):
        return ""
    return _text(content_of(message)) or data_as_text(part for part in message.parts if not is_reasoning(part))


def merged(messages: list[Message]) -> Message:
    """A reply that came as several messages, as the one that was meant. Reasoning keeps its mark."""
    if len(messages) == 1:
        return messages[0]
    passages, others = Passages({}), list[Part]()
    for message in messages:
        parts = content_of(message)
        if (text := _text(parts)) and not passages.is_progress(text):
            passages.add(text, message.id, token=is_token(message))
        if is_reasoning(message):
            others += [replace(part, metadata=message.metadata) for part in message.parts]
        else:
            others += [part for part in message.parts if type(part) is not TextPart or part not in parts]
    first = next((message for message in messages if not is_reasoning(message)), messages[0])
    return replace(first, parts=(*([TextPart(passages.text)] if passages.text else []), *others))


def since_last_user_message(history: tuple[Message, ...]) -> list[Message]:
    start = len(history)
    while start and history[start - 1].role == "agent":
        start -= 1
    return list(history[start:])
