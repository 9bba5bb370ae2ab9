"""Running a function for one turn: on which loop or thread, and if it is durable, under a replay."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from anya2a._backends.durable.attempts import STEP
from anya2a._backends.durable.branches import BODY, Branches, LoopBranches, ThreadBranches, watching
from anya2a._backends.durable.link import Link
from anya2a._backends.durable.marks import Durability
from anya2a._backends.durable.outputs import Outputs
from anya2a._backends.durable.replay import Checked, Replay
from anya2a._backends.function.blocking import watched
from anya2a._backends.function.loop import function_loop, run_on
from anya2a._backends.function.targets import Function
from anya2a._backends.function.threads import in_thread
from anya2a._backends.function.turn import CURRENT, Turn, is_async
from anya2a._model.content import Message
from anya2a._model.interfaces import BackendTurn
from anya2a._model.steps import PARENT
from anya2a._model.task import State


class Running:
    def __init__(self, function: Function, name: str, durability: Durability | None, *, apart: bool) -> None:
        """With `apart`, async code runs on the functions' own event loop.

        Without, it shares the hub's, and so can use the async resources of the program that the hub is in.
        A function that blocks its loop is reported by its `name`, if it has one.
        """
        self._function, self._name, self._durability, self._apart = function, name, durability, apart
        self.is_async = is_async(function)

    async def run(self, backend: BackendTurn) -> None:
        hub = asyncio.get_running_loop()
        loop = function_loop() if self._apart else hub
        for variable in (BODY, STEP, CURRENT, PARENT):  # The turn may have been begun by another's code.
            if variable.get() is not None:
                variable.set(None)
        link = Link(backend, loop if self.is_async else hub)
        if self._durability is None:
            await backend.status(State.WORKING)
            work = self.call(Turn(link, loop))
        else:
            log = backend.steps(link.context)
            stored, kept = await log.read()
            branches = LoopBranches(link.home) if self._durability.watched else Branches()
            replay = Replay(link, log, self._durability, branches if self.is_async else ThreadBranches(), stored, kept)
            outputs = Outputs(replay, stored)
            work = self._replay(Turn(link, loop, outputs), outputs)
        await (work if link.home is hub else run_on(link.home, work))

    async def _replay(self, turn: Turn, outputs: Outputs) -> None:
        """The function runs in a task of its own, which is unwound if the replay halts or the hub stops the turn."""

        async def from_start() -> None:
            await turn.status(State.WORKING)
            try:
                await self.call(turn, outputs)
            except (SystemExit, KeyboardInterrupt) as error:  # Out of a task, either would stop the loop.
                raise RuntimeError(f"The function raised {error!r}.") from error

        replay, context = outputs.replay, copy_context()
        context.run(BODY.set, replay.branches)
        with watching(replay.link.home) if isinstance(replay.branches, LoopBranches) else nullcontext():
            root = asyncio.create_task(from_start(), name="anya2a-durable", context=context)
            replay.start()
            try:
                ends: list[asyncio.Future[Any]] = [root, replay.halted]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            finally:
                if stopped := replay.halted.done() or not root.done():
                    branches = {root, *replay.branches.own_tasks()}
                    replay.close()
                    for branch in branches:
                        branch.cancel()
                    root.add_done_callback(_drop_outcome)
                    if not replay.halted.done():
                        await asyncio.wait([root])  # The hub bounds this.
        if not stopped:
            return root.result()
        with suppress(Checked):
            raise replay.halted.result()
        return None

    async def call(self, turn: Turn, outputs: Outputs | None = None) -> None:
        """Call the function, and write what it gives."""
        CURRENT.set(turn)
        PARENT.set(turn)
        try:
            if self.is_async:
                result = self._function(turn)
            else:
                work = partial(self._in_own_thread, turn)
                result = await in_thread(work, turn.count_until, new=True)
            if (
                (inspect.isawaitable(result) or isinstance(result, AsyncGenerator))
                and not self.is_async
                and self._apart
            ):
                await run_on(function_loop(), self._finish(turn, result))
            else:
                await self._finish(turn, result)
            if outputs:
                await outputs.say_doubtful()
        except BaseException as error:
            turn.end(error)
            raise
        turn.end(None)

    def _in_own_thread(self, turn: Any) -> Any:
        turn.bind_thread()
        result = self._function(turn)
        if not isinstance(result, Generator):
            return result
        for piece in result:
            turn.write(*_contents(piece))
        return None

    async def _finish(self, turn: Turn, result: Any) -> None:
        with watched(self._name) if self._name else nullcontext():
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


def _drop_outcome(task: asyncio.Task[None]) -> None:
    """A canceled task keeps its traceback until it is asked. That is a cycle, which holds all that the turn had."""
    with suppress(asyncio.CancelledError):
        task.exception()


def _contents(value: Any) -> tuple[Any, ...]:
    """What a function returned or yielded, as content."""
    if value is None or isinstance(value, tuple):
        return value or ()
    return (str(value) if isinstance(value, int | float) else value,)
