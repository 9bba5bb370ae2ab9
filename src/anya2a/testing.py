"""A scripted A2A agent on loopback, for your own tests."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self

from anya2a._backends.function.agent import FunctionAgent as _FunctionAgent
from anya2a._model.content import Content, Message
from anya2a._model.errors import UsageError
from anya2a._model.interfaces import Turn
from anya2a._model.task import State
from anya2a._serve.single_dialect import SingleDialectServer as _Server
from anya2a._wiring.connect import STAND_INS as _STAND_INS

__all__ = ["ScriptedAgent", "fail", "question"]

#: What the agent does with one message: answers with this, streams these pieces, or runs this function agent.
Step = Content | tuple[Content, ...] | Callable[[Turn], object]


def question(text: str) -> Callable[[Turn], Awaitable[None]]:
    """A step that asks the caller something."""
    return _ending(State.INPUT_REQUIRED, text)


def fail(reason: str) -> Callable[[Turn], Awaitable[None]]:
    """A step that fails its task."""
    return _ending(State.FAILED, reason)


class ScriptedAgent:
    """Takes one step for each message, and repeats the last. With no steps, it echoes. Use it in `with`.

    While it runs, `anya2a.connect(instead_of)` in this process reaches it in place of that URL, ARN or id.
    """

    def __init__(
        self, *steps: Step, dialect: str = "1.0", streaming: bool = True, instead_of: str | None = None
    ) -> None:
        self._steps = steps
        self._instead_of = instead_of and instead_of.rstrip("/")
        self._displaced: str | None = None  # The stand-in of an outer `with`, such as a fixture's.
        self._server = _Server(self._play, dialect, streaming)
        #: Every message that it has been sent.
        self.received: list[Message] = []

    @property
    def url(self) -> str:
        if self._server.url is None:
            raise UsageError("The agent has a URL only inside its `with` block.")
        return self._server.url

    def __enter__(self) -> Self:
        self._server.start()
        if self._instead_of:
            self._displaced = _STAND_INS.get(self._instead_of)
            _STAND_INS[self._instead_of] = self.url
        return self

    def __exit__(self, *exc: object) -> None:
        if self._instead_of and self._displaced:
            _STAND_INS[self._instead_of] = self._displaced
        elif self._instead_of:
            _STAND_INS.pop(self._instead_of, None)
        self._server.stop()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exc: object) -> None:
        await asyncio.to_thread(self.__exit__)

    async def _play(self, turn: Turn) -> None:
        """Follows a script."""
        self.received.append(turn.message)
        step = self._steps[min(len(self.received), len(self._steps)) - 1] if self._steps else turn.message.parts
        if callable(step):
            await _FunctionAgent(step).run(turn)
        else:
            await turn.write(*step if isinstance(step, tuple) else [step], last=True)


def _ending(state: State, text: str) -> Callable[[Turn], Awaitable[None]]:
    async def step(turn: Turn) -> None:
        await turn.status(state, text)

    return step
