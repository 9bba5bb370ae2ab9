"""For your own tests: a scripted A2A agent on loopback, and a way to run and to crash your own agent."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from anya2a._api.connection import Connection
from anya2a._api.sync import SyncConnection
from anya2a._backends.frameworks.kinds import FrameworkAgent as _FrameworkAgent
from anya2a._backends.function.running import Running as _Running
from anya2a._backends.function.turn import Turn
from anya2a._hub.under_test import UnderTest as _UnderTest
from anya2a._model.access import LOCAL, Principal
from anya2a._model.answer import Reply
from anya2a._model.content import Content, Message
from anya2a._model.errors import UsageError
from anya2a._model.task import State
from anya2a._serve.single_dialect import SingleDialectServer as _Server
from anya2a._wiring.targets import STAND_INS as _STAND_INS
from anya2a._wiring.under_test import SILENCE as _SILENCE
from anya2a._wiring.under_test import tasks_under_test as _tasks_under_test

__all__ = ["Crash", "ScriptedAgent", "connect", "connect_sync", "crash_at_each_step", "fail", "question"]

_Function = Callable[[Any], object] | _FrameworkAgent

#: What the agent does with one message: answers with this, streams these pieces, or runs this function agent.
Step = Content | tuple[Content, ...] | Callable[[Turn], object]


def connect(
    agent: _Function, *, caller: str = LOCAL, groups: Iterable[str] = (), agents: Mapping[str, _Function | str] = {}
) -> Connection:
    """Like `anya2a.connect`, on a scratch log. What the agent raises is raised, and its sleeps take no time.

    It runs for the account `caller`. `agents` are those that it may call by name: functions, or URLs.
    """
    return _connect(agent, caller, groups, agents, _UnderTest())


def connect_sync(
    agent: _Function, *, caller: str = LOCAL, groups: Iterable[str] = (), agents: Mapping[str, _Function | str] = {}
) -> SyncConnection:
    return SyncConnection(connect(agent, caller=caller, groups=groups, agents=agents))


@dataclass(frozen=True)
class Crash:
    """How a task ended that crashed once."""

    #: Such as "before storing once charge", "during ask Book this?" or "after step summarise".
    where: str
    #: Its last reply. None if it raised.
    reply: Reply | None
    error: Exception | None = None


async def crash_at_each_step(
    agent: _Function,
    *content: Content,
    answers: Iterable[Content | None] = (),
    caller: str = LOCAL,
    groups: Iterable[str] = (),
    agents: Mapping[str, _Function | str] = {},
) -> AsyncIterator[Crash]:
    """Send a durable agent the same message again and again, with a crash at a later place each time.

    Its questions get the `answers` in order, and None has a question's timeout run out. The places are in the steps
    of the agent and of its durable children.
    """
    groups, given = tuple(groups), [_SILENCE if each is None else each for each in answers]
    for place in itertools.count():
        test, reply, error = _UnderTest(crash_after=place), None, None
        async with _connect(agent, caller, groups, agents, test) as connection:
            try:
                reply, unused = await connection.ask(*content), list(given)
                while reply.question and unused:
                    reply = await connection.ask(unused.pop(0), task=reply.task_id, question=reply.question_id)
            except Exception as raised:
                if not test.crashed:
                    raise
                reply, error = None, raised
        if not test.crashed and not place:
            raise UsageError("There was no place to crash at. The agent must be durable, and reach a step.")
        if not test.crashed:
            return
        yield Crash(test.crashed, reply, error)


def _connect(
    agent: _Function, caller: str, groups: Iterable[str], agents: Mapping[str, _Function | str], test: _UnderTest
) -> Connection:
    return Connection(partial(_tasks_under_test, agent, agents, Principal(caller, tuple(groups)), test), None)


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
            await _Running(step, "", None, apart=False).call(turn)
        else:
            await turn.write(*step if isinstance(step, tuple) else [step], last=True)


def _ending(state: State, text: str) -> Callable[[Turn], Awaitable[None]]:
    async def step(turn: Turn) -> None:
        await turn.status(state, text)

    return step
