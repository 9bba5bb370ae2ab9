"""A model's turns: its text as it comes, and its tool calls as progress."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from anya2a._api.loop import BackgroundLoop
from anya2a._cli.output import display
from anya2a._cli.output.text import INTERRUPTED, one_line, warn
from anya2a._model.answer import Event, Reply
from anya2a._model.content import FilePart
from anya2a._model.task import State
from anya2a._tools.conversation import Conversation

T = TypeVar("T")

#: Characters of a call or a result that are shown as progress: two or three lines of a terminal.
_PROGRESS_WIDTH = 200


class ModelTurns:
    def __init__(self, loop: BackgroundLoop, conversation: Conversation, folder: Path | None) -> None:
        self._loop, self._conversation, self._folder = loop, conversation, folder
        self._stepping = asyncio.Lock()
        self._files_seen: set[int] = set()

    def take(self, line: str) -> int:
        steps, screen = self._conversation.stream(line), display.choose(as_json=False)
        try:
            while step := self._loop.run(self._alone(lambda: anext(steps, None))):
                if step.kind == "text":
                    screen.event(Event("text", State.WORKING, task_id=None, context_id=None, text=step.text))
                    continue
                screen.end()
                warn(one_line(f"[{'error' if step.is_error else step.kind}] {step.name}: {step.text}", _PROGRESS_WIDTH))
                if step.reply:
                    self._files(step.reply)
                screen = display.choose(as_json=False)
                screen.event(Event("status", State.WORKING, task_id=None, context_id=None))
        except KeyboardInterrupt:
            screen.end()
            warn("The turn was interrupted.")
            return INTERRUPTED
        finally:
            screen.end()
            self._loop.run(self._alone(steps.aclose))
        return 0

    def _files(self, reply: Reply) -> None:
        for part in (part for artifact in reply.artifacts for part in artifact.parts if isinstance(part, FilePart)):
            # A task that asked a question brings its earlier files again with its answer.
            key = hash((reply.task_id, part.filename, part.url, part.content))
            if key not in self._files_seen:
                self._files_seen.add(key)
                display.show_file(part, self._folder, quiet=False)

    async def _alone(self, call: Callable[[], Awaitable[T]]) -> T:
        async with self._stepping:  # After Ctrl-C, the canceled step may still be cleaning up.
            return await call()
