"""A task as people would read it: each user message, and the agent's whole answer to it."""

from collections.abc import Iterable

from anya2a._model.answer import Answer
from anya2a._model.content import Message, TextPart
from anya2a._model.stored import Batch
from anya2a._model.task import SETTLED, Send, StatusUpdate


def transcript(task_id: str, context_id: str, batches: Iterable[Batch]) -> list[tuple[int, Message]]:
    """Each message, with the time that its turn began."""
    answer, began = Answer.within(task_id, context_id), 0
    said: list[tuple[int, Message]] = []
    for at, event in ((batch.at, event) for batch in batches for event in batch.events):
        answer.add(event)
        if isinstance(event, Send):
            said.append((began := at, event.message))
        elif isinstance(event, StatusUpdate) and event.status.state in SETTLED:
            question = answer.reply().question  # Why a turn failed is not what the agent said.
            text = "\n".join(dict.fromkeys(filter(None, (answer.text, question))))
            if parts := (*([TextPart(text)] if text else []), *answer.attached):
                said.append((began, Message(parts, "agent", f"{task_id}-{len(said)}", task_id, context_id)))
    return said


def latest_turns(said: list[Message], characters: int) -> list[Message]:
    """The longest end of a conversation that fits, and that begins with the user."""
    start = len(said)
    for position in reversed(range(len(said))):
        if (characters := characters - len(said[position].text)) < 0:
            break
        start = position if said[position].role == "user" else start
    return said[start:]
