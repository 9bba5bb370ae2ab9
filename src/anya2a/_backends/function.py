"""A Python function as an agent."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import aclosing
from typing import Any

from anya2a._model.card import Capabilities, Card, simple_card
from anya2a._model.content import Message
from anya2a._model.errors import Timeout, Unreachable, UsageError
from anya2a._model.interfaces import Agent, Turn
from anya2a._model.task import State

Function = Callable[[Any], Any]

#: Function names that say less than their module's.
GENERIC_NAMES = ("agent", "main", "run", "<lambda>", "partial")


class FunctionAgent(Agent):
    def __init__(self, function: Function, description: str | None = None, known_as: str | None = None) -> None:
        """`known_as` names the card if the function's own name says nothing."""
        name = getattr(function, "__name__", type(function).__name__)
        try:
            inspect.signature(function).bind(None)
        except (TypeError, ValueError):
            raise UsageError(
                f"{name} cannot be an agent. It must be a function that takes one argument, the turn."
            ) from None
        self._function = function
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
        try:
            await self._call(turn)
        except (UsageError, Unreachable, Timeout) as error:
            # These come from the function's own code and calls, and say nothing of whether it could be reached.
            raise RuntimeError(f"{self._card.name} raised {type(error).__name__}") from error

    async def _call(self, turn: Turn) -> None:
        result = self._function(turn) if self._is_async else await _in_thread(self._function, turn)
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


class _BlockingTurn:
    """The turn as a plain `def` sees it, from its thread: the same methods, with nothing to await."""

    def __init__(self, turn: Turn, loop: asyncio.AbstractEventLoop) -> None:
        self._turn = turn
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._turn, name)
        if not inspect.iscoroutinefunction(value):
            return value

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                on_loop = asyncio.get_running_loop() is self._loop
            except RuntimeError:
                on_loop = False
            if on_loop:  # The `def` only returned a coroutine, as a lambda or a decorator does.
                return value(*args, **kwargs)
            return asyncio.run_coroutine_threadsafe(value(*args, **kwargs), self._loop).result()

        return call


async def _in_thread(function: Function, turn: Turn) -> Any:
    """A thread cannot be stopped, so it is a daemon of its own. After a cancel, its next `write` raises."""
    blocking = _BlockingTurn(turn, asyncio.get_running_loop())
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result = function(blocking)
            if isinstance(result, Generator):
                for piece in result:
                    blocking.write(*_contents(piece))
                result = None
            done.set_result(result)
        except StopIteration as error:  # An asyncio future cannot hold one.
            done.set_exception(RuntimeError(error))
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(call,), name="anya2a-agent", daemon=True).start()
    return await asyncio.wrap_future(done)
