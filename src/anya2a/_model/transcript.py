"""A task as people would read it: each user message, and the agent's whole answer to it."""

from anya2a._model.answer import Answer
from anya2a._model.content import Message, TextPart
from anya2a._model.task import SETTLED, LogEvent, Send, StatusUpdate


class Transcript:
    def __init__(self, task_id: str, context_id: str) -> None:
        self._ids = task_id, context_id
        self._answer = Answer.within(*self._ids)
        self._began = 0
        #: Each message, with the time that its turn began.
        self.said: list[tuple[int, Message]] = []

    def add(self, event: LogEvent, at: int) -> None:
        if isinstance(event, Send):
            self._answer = Answer.within(*self._ids)
            self._began = at
            self.said.append((at, event.message))
            return
        self._answer.add(event)
        if isinstance(event, StatusUpdate) and event.status.state in SETTLED:
            reply = self._answer.reply()
            text = reply.text if reply.question in (None, reply.text) else f"{reply.text}\n{reply.question}"
            text = "" if text == reply.reason else text  # Why a turn failed is not what the agent said.
            if parts := (*([TextPart(text)] if text else []), *self._answer.attached):
                self.said.append((self._began, Message(parts, "agent", f"{self._ids[0]}-{len(self.said)}", *self._ids)))
            self._answer = Answer.within(*self._ids)


def latest_turns(said: list[Message], characters: int) -> list[Message]:
    """The longest end of a conversation that fits, and that begins with the user."""
    start = len(said)
    for position in reversed(range(len(said))):
        if (characters := characters - len(said[position].text)) < 0:
            break
        start = position if said[position].role == "user" else start
    return said[start:]
