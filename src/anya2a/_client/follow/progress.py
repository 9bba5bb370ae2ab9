"""What a caller has been told of a task, and what it still needs from each thing that the agent says.

Agents repeat themselves: a snapshot holds chunks that were streamed, and a follow-up may be answered with the
task as it stood before. Passing everything through here gives each piece of content once, in order.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from anya2a._model.content import Message, Part, TextPart
from anya2a._model.draft import since_last_user_message
from anya2a._model.fold import Fold
from anya2a._model.marks import content_of
from anya2a._model.task import PAUSED, SETTLED, TERMINAL, ArtifactUpdate, State, Status, StatusUpdate, Task, Update

#: A chunk takes several times the memory of its text.
_MOST_UNFOLDED = 16


class Progress:
    def __init__(self, known: Task, question: Status | None = None) -> None:
        self.task_id, self.context_id = known.id, known.context_id
        self._known = known.artifacts
        #: The chunks that the caller has had. Only a snapshot needs them folded, and most turns meet none.
        self._unfolded: list[ArtifactUpdate] = []
        self._folded: Fold | None = None
        self._status = known.status
        self._metadata = dict(known.metadata or ())
        self._heard = {message.id for message in (*known.history, known.status.message) if message}
        #: The question that this turn answers, until the agent shows that it has moved on from it.
        self.question = question
        #: A pause that the agent may yet go on from.
        self.tentative: StatusUpdate | None = None
        #: How the turn ended. It is held back, so that content found later can still come before it.
        self.outcome: StatusUpdate | None = None
        self._has_artifact = False
        self._ended_provisionally = False

    def _fold(self) -> Fold:
        fold = self._folded = self._folded or Fold(Task("", "", Status(State.WORKING), self._known))
        for chunk in self._unfolded:
            fold.add(chunk)
        self._known, self._unfolded = (), []
        return fold

    @property
    def lacks_answer(self) -> bool:
        """The agent says that it is done, and has put nothing where an answer belongs."""
        status = self.outcome and self.outcome.status
        return bool(status and status.state is State.COMPLETED and not (self._has_artifact or status.message))

    @property
    def may_add(self) -> bool:
        """Whether the stream is worth reading past the outcome."""
        return self.lacks_answer or self._ended_provisionally

    def update(self, event: ArtifactUpdate | StatusUpdate) -> list[Update]:
        if event.task_id != self.task_id or event.context_id != self.context_id:
            event = replace(event, task_id=self.task_id, context_id=self.context_id)
        if isinstance(event, StatusUpdate):
            return self._take_status(event)
        self._unfolded.append(event)
        if len(self._unfolded) > _MOST_UNFOLDED or (self._folded and not event.append):
            self._fold()
        self._has_artifact = self._has_artifact or not all(map(_is_empty, content_of(event.artifact)))
        return [event]

    def content(self, task: Task) -> list[Update]:
        """The artifacts and messages in a snapshot that the caller lacks."""
        updates: list[Update] = []
        if not task.artifacts and not task.history:
            return updates
        for artifact in task.artifacts:
            have = self._fold().artifact(artifact.id)
            rest = remainder(have.parts, artifact.parts) if have else None
            if have and (rest == () or remainder(artifact.parts, have.parts) is not None):
                continue  # Nothing new, or the agent's store is behind its stream.
            chunk = artifact if rest is None else replace(artifact, parts=rest)
            updates += self.update(ArtifactUpdate(chunk, rest is not None, task.status.state in TERMINAL))
        current = task.status.message
        for message in since_last_user_message(task.history):
            if message.id not in self._heard and not (current and message.id == current.id):
                updates.append(self.heard(message))
        return updates

    def snapshot(self, task: Task, *, provisional: bool = False) -> list[Update]:
        updates = self.content(task)
        known = self._metadata
        changed = task.metadata and {k: v for k, v in task.metadata.items() if k not in known or known[k] != v}
        if changed or task.status.state in SETTLED or not _same(task.status, self._status):
            updates += self.update(StatusUpdate(task.status, changed or None, provisional=provisional))
        return updates

    def is_behind(self, task: Task) -> bool:
        """Whether the snapshot holds content that the caller lacks."""
        return _lacks(self._fold().task(), task)

    def is_ahead(self, task: Task) -> bool:
        """Whether the caller has content that the snapshot lacks."""
        return _lacks(task, self._fold().task())

    def is_stale(self, status: Status) -> bool:
        return (
            self.question is not None and _same(status, self.question) and status.timestamp == self.question.timestamp
        )

    def heard(self, message: Message) -> Message:
        self._heard.add(message.id)
        return message

    def _take_status(self, event: StatusUpdate) -> list[Update]:
        status, stale = event.status, self.question is not None and self.is_stale(event.status)
        updates: list[Update] = []
        passed = self.tentative
        if passed and passed.status.message and not self.is_stale(passed.status) and not _same(passed.status, status):
            updates.append(replace(passed, status=replace(passed.status, state=State.WORKING)))
        if not stale:
            self.question = None
        if status.message:
            self.heard(status.message)
        self._status, self.tentative = status, None
        if event.metadata:
            self._metadata.update(event.metadata)
        if provisional := event.provisional:
            event = replace(event, provisional=False)
        if status.state in PAUSED and (provisional or stale):
            self.tentative = event
        elif status.state in SETTLED:
            self.outcome, self._ended_provisionally = event, provisional and status.state is State.COMPLETED
        elif status.state is State.WORKING:
            updates.append(event)
        elif status.message or event.metadata:
            updates.append(replace(event, status=replace(status, state=State.WORKING)))
        return updates


def _lacks(one: Task, other: Task) -> bool:
    parts = {artifact.id: artifact.parts for artifact in one.artifacts}
    return any(remainder(parts.get(artifact.id, ()), artifact.parts) for artifact in other.artifacts)


def _same(one: Status, other: Status) -> bool:
    ours, theirs = one.message, other.message
    return one.state is other.state and (ours and (ours.id, ours.parts)) == (theirs and (theirs.id, theirs.parts))


def remainder(have: Sequence[Part], now: Sequence[Part]) -> tuple[Part, ...] | None:
    """What `now` adds to `have`, however each cuts its text into parts. None if it does not begin with `have`."""
    index = offset = 0  # Into `now`: a part, and a character of it.
    for part in have:
        if isinstance(part, TextPart):
            matched = 0
            while matched < len(part.text):
                if index == len(now) or not isinstance(theirs := now[index], TextPart):
                    return None
                piece = theirs.text[offset : offset + len(part.text) - matched]
                if not part.text.startswith(piece, matched):
                    return None
                matched, offset = matched + len(piece), offset + len(piece)
                if offset == len(theirs.text):
                    index, offset = index + 1, 0
            continue
        while index < len(now) and _is_empty(now[index]):
            index += 1
        if offset or index == len(now) or now[index] != part:
            return None
        index += 1
    rest = list(now[index:])
    if offset and isinstance(first := rest[0], TextPart):
        rest[0] = replace(first, text=first.text[offset:])
    return tuple(part for part in rest if not _is_empty(part))


def _is_empty(part: Part) -> bool:
    return isinstance(part, TextPart) and not part.text
