"""Show one turn as it happens: plain in a pipe, rendered on a terminal, or as one JSON object."""

from collections.abc import Container
from pathlib import Path
from typing import Any, Protocol

from anya2a._cli.output.files import save_file
from anya2a._cli.output.text import FAILED, NEEDS_INPUT, STDOUT, one_line, warn, write, write_json
from anya2a._model.answer import NO_ANSWER, Event, Reply
from anya2a._model.content import FilePart, TextPart, data_as_text
from anya2a._model.errors import Error
from anya2a._model.marks import content_of
from anya2a._model.remarks import is_report
from anya2a._model.task import PAUSED, SETTLED, State
from anya2a._wire.dialects.v10 import V10


class Display(Protocol):
    def event(self, event: Event) -> None: ...

    def end(self) -> None: ...


class _Plain:
    """Progress goes to stderr, and the answer to stdout as it comes. With `--json`, that is left for the end."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._line_open = False
        self._held: list[Event] = []  # Single words, which what comes next may show to be the answer's first tokens.

    def event(self, event: Event) -> None:
        if said := event.text or (event.note if event.kind == "question" else ""):
            self._held = [each for each in self._held if each.note.strip() not in said]
            self._release()
        if event.starts_over:
            self.end()
            warn("The agent rewrote its answer. The new one follows.")
        if text := event.unsaid:
            self._write(text)
        elif event.kind == "question":
            self.end()
            if not event.repeats:
                self._write(event.note)
        elif event.note and event.state not in SETTLED:
            self._held.append(event)
            if event.kind == "reasoning" or " " in event.note.strip() or is_report(event.note):
                self._release()

    def _release(self) -> None:
        for event in self._held:
            warn(f"[{'reasoning' if event.kind == 'reasoning' else event.state}] {one_line(event.note)}")
        self._held = []

    def end(self) -> None:
        self._release()
        if self._line_open:
            self._write("\n")

    def _write(self, text: str) -> None:
        if not self._as_json:
            write(text)
            self._line_open = not text.endswith("\n")


def choose(as_json: bool) -> Display:
    if STDOUT.isatty() and not as_json:
        from anya2a._cli.output.terminal import Terminal  # rich loads only where it is seen.

        return Terminal()
    return _Plain(as_json)


def as_object(reply: Reply, error: Error | None = None) -> dict[str, Any]:
    out = {
        "state": reply.state,
        "text": reply.text,
        "taskId": reply.task_id,
        "contextId": reply.context_id,
        "artifacts": [V10().write_artifact(artifact) for artifact in reply.artifacts],
    }
    extra = {
        "question": reply.question,
        "questionId": reply.question_id,
        "reason": error.message if error else reply.reason,
    }
    return out | {key: value for key, value in extra.items() if value}


def conclude(reply: Reply, as_json: bool, folder: Path | None, arrived: Container[str] | None = None) -> int:
    """Deal with what streaming leaves: files, data and how the task ended. Returns the exit status.

    `arrived` leaves out the artifacts of earlier turns.
    """
    if as_json:
        write_json(as_object(reply))
    artifacts = [artifact for artifact in reply.artifacts if arrived is None or artifact.id in arrived]
    parts = [part for artifact in artifacts for part in content_of(artifact) if not isinstance(part, TextPart)]
    for part in parts:
        if isinstance(part, FilePart):
            show_file(part, folder, quiet=as_json)
        elif (data := data_as_text([part])) and data not in reply.text and not as_json:
            write(f"{data}\n")
    if reply.reason:
        warn(f"anya2a: task {reply.task_id} ended as {state_word(reply.state)}. {why(reply)}".rstrip(" "))
    elif reply.state is State.COMPLETED and not (reply.text or parts):
        warn(f"anya2a: {NO_ANSWER}")
    return status_of(reply)


def status_of(reply: Reply) -> int:
    return 0 if reply.state is State.COMPLETED else NEEDS_INPUT if reply.state in PAUSED else FAILED


def why(reply: Reply) -> str:
    """The reason for how a task ended, unless it only repeats the state."""
    return reply.reason if reply.reason and reply.reason != f"The task is {reply.state}." else ""


def state_word(state: State) -> str:
    """The log shows a task as `unknown` only when its process is gone."""
    return "interrupted" if state is State.UNKNOWN else state


def show_file(part: FilePart, folder: Path | None, quiet: bool) -> None:
    name = one_line(part.filename or "file", 200)
    if part.content is not None and folder:
        warn(f"Saved {save_file(part, folder)}")
    elif not quiet:
        where = f"{len(part.content):,} bytes; --save DIR keeps it" if part.content is not None else part.url
        warn(f"File: {name} ({one_line(where or '')})")
