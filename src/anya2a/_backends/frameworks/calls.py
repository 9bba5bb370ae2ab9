"""A framework's model and tool calls as steps.

A replay runs the framework from the start of the turn, and each call that had ended gives its stored result. A step
holds one response or one result, and never the conversation.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from anya2a._backends.durable.marks import step
from anya2a._backends.frameworks.questions import NOT_REPEATED, allows_again
from anya2a._backends.frameworks.text import StepText, as_content
from anya2a._backends.function.turn import Turn
from anya2a._model.approval import ToolUse
from anya2a._model.content import Artifact, TextPart, Value
from anya2a._model.errors import OutcomeUnknown
from anya2a._model.task import ArtifactUpdate

Write = Callable[[str], Awaitable[None]]


class _Response(Value, frozen=True):
    #: As the framework writes it.
    stored: Any
    #: What the caller was given of it, and where.
    text: str
    task: str
    artifact: str


class Calls:
    """Those of one turn."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._last: _Response | None = None
        #: How many questions had been answered when a response last had text.
        self._spoke_at: int | None = None

    async def model(self, request: Callable[[Write], Awaitable[Any]]) -> Any:
        """`request` streams its text to its argument, and returns the response as JSON."""

        async def respond() -> _Response:
            # Each response is an artifact, which begins a line. A blank one parts it from the text before it.
            text, gap = StepText(), "\n" if self._spoke_at == self.turn.replay.pauses else ""

            async def write(piece: str) -> None:
                nonlocal gap
                if piece:
                    await text.write(gap + piece)
                    gap = ""

            try:
                return _Response(await request(write), text.said, self.turn.task_id, text.artifact_id)
            except Exception:
                await text.correct("")  # The framework may try again.
                raise

        self._last = response = await self.turn.step(step(respond, name="model", key=""))
        if response.text:
            self._spoke_at = self.turn.replay.pauses
            if response.task != self.turn.task_id:  # A retry has the step, and not what that wrote.
                await self._put(response.artifact, response.text)
        return response.stored

    async def tool(self, use: ToolUse, run: Callable[[], Awaitable[Any]], *, is_child: bool) -> Any:
        """`run` returns JSON. A tool that only calls a child task can run again, since it finds the same child."""
        call = step(run, name=use.tool, key=[use.id, use.input])
        if is_child:
            return await self.turn.step(call)
        while True:
            try:
                return await self.turn.once(call)
            except OutcomeUnknown as error:
                if "step" not in vars(error):  # The tool itself raised it.
                    raise
            if not await allows_again(self.turn, use):
                return NOT_REPEATED

    async def finish(self, output: object) -> None:
        """Give the run's output, unless it was streamed."""
        last, content = self._last, as_content(output)
        if not (isinstance(content, str) and last and last.text):
            await self.turn.write(content, last=True)
        elif last.text.strip() != content.strip():  # The agent's own code changed it.
            await self._put(last.artifact, content)

    async def _put(self, artifact: str, text: str) -> None:
        await self.turn.emit(ArtifactUpdate(Artifact(artifact, (TextPart(text),)), last_chunk=True))
