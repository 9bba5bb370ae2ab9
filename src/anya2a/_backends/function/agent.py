"""A Python function as an agent."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Future
from contextlib import aclosing
from pathlib import Path
from typing import Any

from anya2a._backends.function.blocking import watched
from anya2a._backends.function.loop import function_loop, run_on
from anya2a._backends.function.targets import GENERIC_NAMES, Function, load_function, name_of
from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.content import Message
from anya2a._model.errors import Error, UsageError
from anya2a._model.interfaces import Agent, Traits, Turn
from anya2a._model.settings import Place, Provider, Text
from anya2a._model.task import State


class PythonProvider(Provider, frozen=True, kw_only=True, tag="python"):
    traits = Traits(in_order=True)

    target: Text
    description: str | None = None

    def definition(self, folder: Path) -> list[object]:
        return ["python", self.target, str(folder)]


def imported_agent(provider: PythonProvider, place: Place) -> Agent:
    function = load_function(provider.target, place.folder)
    return FunctionAgent(function, provider.description, name_of(provider.target), apart=place.own_process)


class FunctionAgent(Agent):
    def __init__(
        self, function: Function, description: str | None = None, known_as: str | None = None, *, apart: bool = False
    ) -> None:
        """`known_as` names the card if the function's own name says nothing.

        With `apart`, its async code runs on the functions' own event loop. Without, it shares the hub's, and so can use
        the async resources of the program that the hub is in.
        """
        name = getattr(function, "__name__", type(function).__name__)
        try:
            inspect.signature(function).bind(None)
        except (TypeError, ValueError):
            raise UsageError(
                f"{name} cannot be an agent. It must be a function that takes one argument, the turn."
            ) from None
        self._function = function
        self._apart = apart
        self._is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, type(function).__call__)
        )
        name = known_as if known_as and name in GENERIC_NAMES else name
        self._card = simple_card(name, description or inspect.getdoc(function) or f"The Python function {name}.")

    async def card(self) -> Card:
        return self._card

    async def capabilities(self) -> Capabilities:
        return Capabilities(True, questions=True, durable_resume=False, cancel="firm" if self._is_async else "advisory")

    async def run(self, turn: Turn) -> None:
        await turn.status(State.WORKING)
        loop = function_loop() if self._apart else asyncio.get_running_loop()
        given = _TurnFromAnyThread(turn, loop) if self._apart or not self._is_async else turn
        try:
            result = self._function(given) if self._is_async else await _in_thread(self._function, given)
            if self._apart and (inspect.isawaitable(result) or isinstance(result, AsyncGenerator)):
                await run_on(loop, self._finish(given, result))
            else:
                await self._finish(turn, result)
        except Error as error:
            # It is about some call that the function made. Passed on, it would be taken for news of this one.
            raise RuntimeError(f"{self._card.name} raised {type(error).__name__}") from error

    async def _finish(self, turn: Any, result: Any) -> None:
        with watched(self._card.name):
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncGenerator):
                async with aclosing(result):
                    async for piece in result:
                        await turn.write(*_contents(piece))
            elif isinstance(result, Message):
                await turn.reply(result)
            else:
                await turn.write(*_contents(result), last=True)


def _contents(value: Any) -> tuple[Any, ...]:
    """What a function returned or yielded, as content."""
    if value is None or isinstance(value, tuple):
        return value or ()
    return (str(value) if isinstance(value, int | float) else value,)


@Turn.register
class _TurnFromAnyThread:
    """The turn's methods are awaited on the loop that functions run on. In any other thread they block instead."""

    def __init__(self, turn: Turn, function_loop: asyncio.AbstractEventLoop) -> None:
        self._turn = turn
        self._hub_loop = asyncio.get_running_loop()
        self._function_loop = function_loop

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._turn, name)
        if not inspect.iscoroutinefunction(value):
            return value

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await run_on(self._hub_loop, value(*args, **kwargs))

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                loop = asyncio.get_running_loop()
            except RuntimeError:
                loop = None
            if loop is self._hub_loop or loop is self._function_loop:
                return (value if loop is self._hub_loop else awaited)(*args, **kwargs)
            return asyncio.run_coroutine_threadsafe(value(*args, **kwargs), self._hub_loop).result()

        return call


async def _in_thread(function: Function, turn: Any) -> Any:
    """A thread cannot be stopped, so it is a daemon of its own. After a cancel, its next `write` raises."""
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result = function(turn)
            if isinstance(result, Generator):
                for piece in result:
                    turn.write(*_contents(piece))
                result = None
            done.set_result(result)
        except StopIteration as error:  # An asyncio future cannot hold one.
            done.set_exception(RuntimeError(error))
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), name="anya2a-agent", daemon=True).start()
    try:
        return await asyncio.wrap_future(done)
    finally:
        if not done.done():
            turn.count_until(asyncio.wrap_future(done))
