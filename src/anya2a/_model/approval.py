"""How an agent's tool use is told to a caller, and how the caller approves it."""

from typing import Any

from anya2a._model import exact
from anya2a._model.content import OWN_KEY, DataPart, Message, Part, TextPart, Value, text_of
from anya2a._model.task import State, Status, StatusUpdate

#: Characters of a tool's input in the question's text. The data part has all of it.
_SHOWN = 4000
#: Characters of a request's title, which is meant to be one line.
_TITLE_SHOWN = 200


class ToolUse(Value, frozen=True):
    id: str
    tool: str
    title: str
    input: Any = None

    def report(self, status: str) -> StatusUpdate:
        """In metadata, because Gemini CLI joins the text of every status into the answer."""
        told = {"id": self.id, "name": self.tool, "title": self.title, "status": status}
        return StatusUpdate(Status(State.WORKING), {OWN_KEY: {"tool": told}})

    def question(self, asker: str) -> tuple[Part, ...]:
        """The text stands alone, since some callers see and send nothing else."""
        # As indented JSON, so that nothing in it can pass for the question's own words or for Markdown.
        facts = [self.title] if self.input is None else [self.title[:_TITLE_SHOWN], self.input]
        shown = "\n    ".join(exact.dumps(fact).decode() for fact in facts)
        if len(shown) > _SHOWN:
            shown = f"{shown[:_SHOWN]}\n\nAnother {len(shown) - _SHOWN:,} characters are not shown."
        text = f'{asker} asks to use a tool:\n\n    {shown}\n\nAnswer "yes" to allow it, or "no".'
        return TextPart(text), DataPart({"approval": {"tool": self.tool, "title": self.title, "input": self.input}})


def asks_approval(question: Message) -> bool:
    return any(
        isinstance(part, DataPart) and isinstance(part.data, dict) and "approval" in part.data
        for part in question.parts
    )


def approves(answer: Message) -> bool:
    """Only a clear yes does."""
    word = text_of(answer.parts, " ").strip().rstrip(".!").lower()
    data = [part.data for part in answer.parts if isinstance(part, DataPart) and isinstance(part.data, dict)]
    votes = [each["approve"] is True for each in data if "approve" in each]
    if word:
        votes.append(word in ("yes", "y"))
    return bool(votes) and all(votes)


def tool_note(update: StatusUpdate) -> str:
    """A line on the tool use that an update reports, if any."""
    match update.metadata:
        case {"anya2a": {"tool": {"title": str(title), "status": str(status)}}}:
            return f"{title} ({status})"
    return ""
