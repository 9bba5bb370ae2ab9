"""A reply as text that a model can act on. All that matters is in the text, since some clients show nothing else."""

from anya2a._model.answer import Reply
from anya2a._model.content import DataPart, FilePart, Part, TextPart, Value, data_as_text
from anya2a._model.errors import Error, TaskEnded
from anya2a._model.task import SETTLED, State


class ToolResult(Value, frozen=True):
    #: What to give the model.
    text: str
    is_error: bool = False
    #: The agent's reply, with its files and data. None if the call never reached it.
    reply: Reply | None = None

    def __str__(self) -> str:
        return self.text


def attached(reply: Reply) -> list[Part]:
    return [part for artifact in reply.artifacts for part in artifact.parts if not isinstance(part, TextPart)]


def answer_text(reply: Reply) -> str:
    """What the agent said, less any question or reason."""
    return "" if reply.text in (reply.question, reply.reason) else before(reply.question, reply.text)


def before(question: str | None, text: str) -> str:
    """A question that was streamed ends the text, and is put in its own place."""
    asked = (question or "").strip()
    return text.rstrip().removesuffix(asked).rstrip() if asked and text.rstrip().endswith(asked) else text


def body(text: str, parts: list[Part]) -> str:
    """The answer, then its data as JSON and a line for each file."""
    lines = [text] if text else []
    # An answer with no text of its own is its data already.
    said = text == data_as_text(parts)
    for part in parts:
        if isinstance(part, FilePart):
            where = part.url if part.content is None else f"{len(part.content):,} bytes"
            lines.append(f"[file: {', '.join(filter(None, (part.filename, part.media_type, where)))}]")
        elif isinstance(part, DataPart) and not said:
            lines.append(data_as_text([part]))
    return "\n".join(lines)


def plain(error: Error) -> str:
    """With any advice in the names of a tool's arguments."""
    if isinstance(error, TaskEnded):
        return error.advising(f'leave out task_id and give context_id="{error.context_id}"')
    return error.plain


def closing(reply: Reply, how_to_answer: str | None) -> str:
    """How the turn ended, and what the model can do next. `how_to_answer` is None if it may not answer."""
    ids = ", ".join(
        f'{name}="{value}"' for name, value in (("task_id", reply.task_id), ("context_id", reply.context_id)) if value
    )
    if reply.question:
        advice = f' To answer, {how_to_answer} and task_id="{reply.task_id}".' if how_to_answer else ""
        return f"The agent asks: {reply.question}\n[{reply.state}]{advice} ({ids})"
    if reply.reason:
        return f"[{reply.state}] {reply.reason} ({ids})"
    return f"[{reply.state if reply.state in SETTLED else State.WORKING}] {ids}".strip()
