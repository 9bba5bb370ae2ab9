"""A task as people would read it: each user message, and the agent's whole answer to it."""

from anya2a._model.answer import Answer
from anya2a._model.content import Message, Part, TextPart
from anya2a._model.task import SETTLED, LogEvent, Send, State, Status, StatusUpdate, Task


class Transcript:
    def __init__(self, task_id: str, context_id: str) -> None:
        self._task = Task(task_id, context_id, Status(State.WORKING))
        self._answer = Answer()
        self._attachments: list[Part] = []
        self._began = 0
        #: Each message, with the time that its turn began.
        self.said: list[tuple[int, Message]] = []

    def add(self, event: LogEvent, at: int) -> None:
        if isinstance(event, Send):
            self._restart()
            self._began = at
            self.said.append((at, event.message))
            return
        self._attachments += [part for step in self._answer.add(event) if step.artifact for part in step.artifact.parts]
        if isinstance(event, StatusUpdate) and event.status.state in SETTLED:
            reply = self._answer.reply()
            text = reply.text if reply.question in (None, reply.text) else f"{reply.text}\n{reply.question}"
            text = "" if text == reply.reason else text  # Why a turn failed is not what the agent said.
            if parts := (*([TextPart(text)] if text else []), *self._attachments):
                task = self._task
                message = Message(parts, "agent", f"{task.id}-{len(self.said)}", task.id, task.context_id)
                self.said.append((self._began, message))
            self._restart()

    def _restart(self) -> None:
        self._answer, self._attachments = Answer(), []
        self._answer.add(self._task)


def latest_turns(said: list[Message], characters: int) -> list[Message]:
    """The longest end of a conversation that fits, and that begins with the user."""
    start = len(said)
    for position in reversed(range(len(said))):
        if (characters := characters - len(said[position].text)) < 0:
            break
        start = position if said[position].role == "user" else start
    return said[start:]
