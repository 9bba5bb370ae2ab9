"""A task is a pure fold of its events.

Folding costs time in proportion to the events, and replaying from any snapshot gives the same task
as replaying from the start.
"""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from anya2a._model.content import Artifact, Message, Part, TextPart
from anya2a._model.task import TERMINAL, ArtifactUpdate, LogEvent, Send, Status, StatusUpdate, Task

#: How the id begins of an artifact that anya2a made from an agent's messages.
DRAFT_ID = "anya2a-answer"
_EMPTY = (TextPart(""),)


def withdrawal(draft_id: str) -> ArtifactUpdate:
    """A2A cannot remove an artifact, so a draft is emptied. Our own fold then drops it."""
    return ArtifactUpdate(Artifact(draft_id, _EMPTY), last_chunk=True)


def withdraws(update: ArtifactUpdate) -> bool:
    return not update.append and update.artifact.id.startswith(DRAFT_ID) and update.artifact.parts == _EMPTY


class _GrowingArtifact:
    """An artifact that takes chunks. Text that continues text is joined into one part."""

    __slots__ = ("_head", "_parts", "_pieces")

    def __init__(self, artifact: Artifact) -> None:
        self._head = artifact
        self._parts: list[Part] = list(artifact.parts)
        self._pieces: list[str] = []  # Text still to be joined onto the last part.

    def append(self, chunk: Artifact) -> None:
        if chunk.name or chunk.description or chunk.extensions or chunk.metadata:
            head = self._head
            self._head = replace(
                head,
                name=head.name or chunk.name,
                description=head.description or chunk.description,
                extensions=head.extensions or chunk.extensions,
                metadata={**(head.metadata or {}), **(chunk.metadata or {})} or None,
            )
        parts = chunk.parts
        if parts and self._parts:
            last, first = self._parts[-1], parts[0]
            if type(last) is TextPart and type(first) is TextPart and _alike(last, first):
                self._pieces.append(first.text)
                parts = parts[1:]
        if parts:
            self._join()
            self._parts.extend(parts)

    def _join(self) -> None:
        if self._pieces and type(last := self._parts[-1]) is TextPart:
            self._parts[-1] = replace(last, text="".join([last.text, *self._pieces]))
            self._pieces.clear()

    def value(self) -> Artifact:
        self._join()
        return replace(self._head, parts=tuple(self._parts))


def _alike(one: TextPart, other: TextPart) -> bool:
    return one.metadata == other.metadata and one.media_type == other.media_type and one.filename == other.filename


class Fold:
    """A task under construction."""

    __slots__ = ("_artifacts", "_history", "_metadata", "_start", "status")

    def __init__(self, start: Task, history: int | None = None) -> None:
        """Only the newest `history` messages are kept, or all for None."""
        self._start = start
        self._artifacts = {each.id: _GrowingArtifact(each) for each in start.artifacts} if start.artifacts else {}
        self._history = deque(start.history, history)
        self._metadata = dict(start.metadata or ())
        self.status = start.status

    def add(self, event: LogEvent) -> None:
        if self.status.state in TERMINAL:
            return
        if type(event) is ArtifactUpdate:
            artifact = event.artifact
            if event.append and artifact.id in self._artifacts:
                self._artifacts[artifact.id].append(artifact)
            elif withdraws(event):
                self._artifacts.pop(artifact.id, None)
            else:
                self._artifacts[artifact.id] = _GrowingArtifact(artifact)
            return
        # A status message joins the history once something newer is said.
        if self.status.message is not None:
            self._history.append(self.status.message)
            self.status = Status(self.status.state, None, self.status.timestamp)
        if isinstance(event, StatusUpdate):
            self.status = event.status
            if event.metadata:
                self._metadata.update(event.metadata)
        elif isinstance(event, Send):
            self._history.append(event.message)
        elif isinstance(event, Message):
            self._history.append(event)

    def artifact(self, artifact_id: str) -> Artifact | None:
        growing = self._artifacts.get(artifact_id)
        return growing.value() if growing else None

    def task(self) -> Task:
        return replace(
            self._start,
            status=self.status,
            artifacts=tuple(map(_GrowingArtifact.value, self._artifacts.values())),
            history=tuple(self._history),
            metadata=dict(self._metadata) or None,
        )


def fold(events: Iterable[LogEvent], start: Task) -> Task:
    state = Fold(start)
    for event in events:
        state.add(event)
    return state.task()


def trim_history(task: Task, length: int | None) -> Task:
    """Keep the newest `length` messages, or all of them for None."""
    if length is None or length >= len(task.history):
        return task
    return replace(task, history=task.history[len(task.history) - length :])
