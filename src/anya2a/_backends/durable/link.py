"""From the loop that a function's turn lives on to the hub's, which may be the same one."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from anya2a._backends.durable.branches import BODY
from anya2a._backends.function.loop import call_on, run_on
from anya2a._model.interfaces import BackendTurn

T = TypeVar("T")


class Link:
    """It is made on the hub's loop, in the context of the turn's run."""

    def __init__(self, backend: BackendTurn, home: asyncio.AbstractEventLoop) -> None:
        self.backend = backend
        self.home = home
        self.hub = asyncio.get_running_loop()
        self.context = copy_context()
        self._hub_thread = threading.get_ident()

    def tell_hub(self, callback: Callable[..., object], *args: object) -> None:
        if threading.get_ident() == self._hub_thread:
            self.context.copy().run(callback, *args)
        else:
            with suppress(RuntimeError):  # The hub's loop has closed, and the turn with it.
                call_on(self.hub, self.context.run, callback, *args)

    def tell_home(self, callback: Callable[..., object], *args: object) -> None:
        if self.home is self.hub:
            callback(*args)
        else:
            call_on(self.home, callback, *args)

    def on_hub(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        work = work if self.home is self.hub else run_on(self.hub, work)
        return self.outside(work) if BODY.get() else work

    async def outside(self, work: Coroutine[Any, Any, T]) -> T:
        """What is scheduled for it is not taken for the function's own doing."""
        token = BODY.set(None)
        try:
            return await work
        finally:
            with suppress(ValueError):  # The garbage collector may close a coroutine in any context.
                BODY.reset(token)
