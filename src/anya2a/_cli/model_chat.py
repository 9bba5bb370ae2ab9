"""`chat --model`: an LLM, with agents as its tools.

The event loop has a thread of its own, so that leases are renewed while the main thread waits for input.
"""

import asyncio
import logging
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, redirect_stdout
from pathlib import Path

import anya2a
from anya2a._api.loop import BackgroundLoop
from anya2a._cli.output import display
from anya2a._cli.output.files import prepare_folder
from anya2a._cli.output.text import exit_status, one_line, warn
from anya2a._cli.talk import INTERRUPTED, typed_lines
from anya2a._model.answer import Event, Reply
from anya2a._model.content import FilePart
from anya2a._model.errors import Error
from anya2a._model.task import State
from anya2a._tools.conversation import Conversation, Step
from anya2a._wiring.connect import Settings

#: Characters of a call or a result that are shown as progress.
_PROGRESS_WIDTH = 200


def run(
    agents: list[str],
    settings: Settings,
    model: str,
    model_url: str | None,
    instructions: str | None,
    folder: Path | None,
) -> int:
    prepare_folder(folder)
    logging.getLogger("anya2a.turns").setLevel(logging.ERROR)  # A failed call is shown as its result.
    toolset = anya2a.Toolset(*agents, **settings)
    conversation = Conversation(
        model,
        toolset=toolset,
        instructions=instructions,
        base_url=model_url,
        allow_http=bool(settings.get("allow_http")),
    )
    stack = AsyncExitStack()
    loop = BackgroundLoop(stack.aclose)
    try:
        loop.run(stack.enter_async_context(conversation))
        with redirect_stdout(sys.stderr):
            loop.run(stack.enter_async_context(toolset))
        return _Chat(loop, conversation, folder).run(model)
    finally:
        loop.stop()


class _Chat:
    def __init__(self, loop: BackgroundLoop, conversation: Conversation, folder: Path | None) -> None:
        self._loop, self._conversation, self._folder = loop, conversation, folder
        self._stepping = asyncio.Lock()
        self._files_seen: set[int] = set()

    def run(self, model: str) -> int:
        interactive, status = sys.stdin.isatty(), 0
        if interactive:
            warn(f"Talking to {one_line(model)}. Ctrl-C ends a turn, and Ctrl-D leaves.")
        for line in typed_lines(interactive):
            with redirect_stdout(sys.stderr):
                status = self._turn(line) or (0 if interactive else status)
            if status == INTERRUPTED and not interactive:
                break
        return 0 if interactive else status

    def _turn(self, line: str) -> int:
        steps = self._conversation.stream(line)
        try:
            self._show(steps)
        except KeyboardInterrupt:
            warn("The turn was interrupted.")
            return INTERRUPTED
        except Error as error:
            warn(f"anya2a: {error}")
            return exit_status(error)
        finally:
            self._loop.run(self._close(steps))
        return 0

    def _show(self, steps: AsyncGenerator[Step]) -> None:
        screen = display.choose(as_json=False)
        try:
            while step := self._loop.run(self._next(steps)):
                if step.kind == "text":
                    screen.event(Event("text", State.WORKING, None, None, step.text))
                    continue
                screen.end()
                label = "error" if step.is_error else step.kind
                warn(one_line(f"[{label}] {step.name}: {step.text}", _PROGRESS_WIDTH))
                if step.reply:
                    self._files(step.reply)
                screen = display.choose(as_json=False)
                screen.event(Event("status", State.WORKING, None, None))
        finally:
            screen.end()

    def _files(self, reply: Reply) -> None:
        for part in (part for artifact in reply.artifacts for part in artifact.parts if isinstance(part, FilePart)):
            # A task that asked a question brings its earlier files again with its answer.
            key = hash((reply.task_id, part.filename, part.url, part.content))
            if key not in self._files_seen:
                self._files_seen.add(key)
                display.show_file(part, self._folder, quiet=False)

    async def _next(self, steps: AsyncGenerator[Step]) -> Step | None:
        async with self._stepping:
            return await anext(steps, None)

    async def _close(self, steps: AsyncGenerator[Step]) -> None:
        async with self._stepping:  # After Ctrl-C, the canceled step may still be cleaning up.
            await steps.aclose()
