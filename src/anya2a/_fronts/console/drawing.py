"""A task as the steps that draw it in a chat. They come from the log, so a page that reloads is given all again."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any

import msgspec

from anya2a._http.responses import for_caller
from anya2a._hub.view import View
from anya2a._model import exact
from anya2a._model.answer import Answer, Event
from anya2a._model.approval import approves, asks_approval, tool_note
from anya2a._model.content import OWN_KEY, DataPart, Part, TextPart, data_as_text, text_of
from anya2a._model.marks import content_of
from anya2a._model.questions import question_in
from anya2a._model.stored import Record
from anya2a._model.task import SETTLED, TERMINAL, LogEvent, Send, State, Status, StatusUpdate
from anya2a._wire.bindings import sse

Step = dict[str, Any]

#: Seconds between frames. Whatever is committed meanwhile shares the next.
_FRAME = 0.05
#: What the console calls a task whose process is gone, where this one does not know its agent.
INTERRUPTED = "interrupted"


async def frames(view: View, record: Record, follow: bool) -> AsyncGenerator[bytes]:
    """The task from its first event to its head or, with `follow`, to its end."""
    drawing, cursor = _Drawing(), 0
    try:
        async with aclosing(view.follow(record, 0)) as batches:
            async for events in batches:
                cursor += len(events)
                current = cursor >= record.head
                over = (current and not follow) or any(_ends(event) for event in events)
                steps = await asyncio.to_thread(drawing.steps, events)  # There may be thousands.
                yield _frame(steps=steps, current=current or over, over=over)
                if over:
                    return
                await asyncio.sleep(_FRAME if current else 0)
        if not view.closing:
            yield _frame(steps=[{"kind": "status", "state": INTERRUPTED}], current=True, over=True)
    except Exception as error:
        yield _frame(error=for_caller(error).plain)


def _ends(event: LogEvent) -> bool:
    return type(event) is StatusUpdate and event.status.state in TERMINAL


def _frame(**fields: Any) -> bytes:
    return sse.frame(exact.dumps(fields))


class _Drawing:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._text: list[str] = []
        self._asked_approval = False
        self._answer = Answer.within()

    def steps(self, events: Iterable[LogEvent]) -> list[Step]:
        progress: Step | None = None  # Only the newest is drawn.
        for event in events:
            if isinstance(event, Send):
                verdict = approves(event.message) if self._asked_approval else None
                self._add({"kind": "user", "parts": _shown(event.message.parts), "approves": verdict})
            for piece in self._answer.add(event):
                self._take(piece, isinstance(event, StatusUpdate))
            if isinstance(event, StatusUpdate) and event.status.state in SETTLED:
                self._add({**_outcome(event.status), "question": question_in(event.metadata)})
                self._asked_approval = bool(event.status.message and asks_approval(event.status.message))
                progress = None
            elif isinstance(event, StatusUpdate):
                progress = {"kind": "status", "state": event.status.state, "progress": note_of(event)[-500:]}
        self._write()
        steps, self._steps = self._steps, []
        return [*steps, progress] if progress else steps

    def _take(self, piece: Event, closing: bool) -> None:
        if piece.artifact:
            self._add({"kind": "parts", "parts": _shown(piece.artifact.parts)})
        elif piece.replaces:
            self._steps.append({"kind": "unsay"})
            self._text = [piece.text]
        # An answer of data alone is repeated as text, for callers that can show nothing else.
        elif piece.text and not (closing and piece.text == data_as_text(self._answer.attached)):
            self._text.append(piece.text)

    def _add(self, step: Step) -> None:
        self._write()
        self._steps.append(step)

    def _write(self) -> None:
        if self._text:
            self._steps.append({"kind": "text", "text": "".join(self._text)})
            self._text = []


def _outcome(status: Status) -> Step:
    step: Step = {"kind": "status", "state": status.state}
    if status.message and status.state is not State.COMPLETED:  # There it is the answer, and has been drawn.
        parts = []
        for part in status.message.parts:
            asked = part.data.get("approval") if isinstance(part, DataPart) and type(part.data) is dict else None
            if type(asked) is dict and status.state is State.INPUT_REQUIRED and "approval" not in step:
                step["approval"] = {key: str(asked.get(key) or "") for key in ("tool", "title")}
                step["approval"]["input"] = None if asked.get("input") is None else indented(asked["input"])
            elif not isinstance(part, TextPart):
                parts.append(part)
        step |= {"text": text_of(content_of(status.message), "\n"), "parts": _shown(parts)}
    return step


def note_of(update: StatusUpdate) -> str:
    """What a status says, or else the tool that it reports."""
    if update.status.message:
        return update.status.message.text
    match update.metadata and update.metadata.get(OWN_KEY):
        case {"tool": {"name": str(name)}}:
            return tool_note(update) or f"Using {name}"
    return ""


def _shown(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [
        {"text": part.text}
        if isinstance(part, TextPart)
        else {"json": indented(part.data), "name": part.filename}
        if isinstance(part, DataPart)
        else {"bytes": part.content, "url": part.url, "type": part.media_type, "name": part.filename}
        for part in parts
    ]


def indented(value: Any) -> str:
    """JSON as text, since JavaScript would round its numbers."""
    return msgspec.json.format(exact.dumps(value), indent=2).decode()
