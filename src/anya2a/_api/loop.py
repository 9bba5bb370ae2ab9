"""An event loop for code that has none: blocking connections, `chat --model` and the HiveMind plugin."""

import asyncio
import atexit
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from anya2a._model.errors import UsageError

T = TypeVar("T")


class BackgroundLoop:
    """An event loop in a thread of its own, which runs `close` before it ends."""

    def __init__(self, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
        atexit.register(self.stop)
        self._close = close
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._stopping = False
        self._started: set[Future[None]] = set()
        self._thread = threading.Thread(target=self._serve, name="anya2a-loop", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())
            runner.run(self._close())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._stopping:
            work.close()
            raise UsageError("This connection is closed.")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the call must not go on unseen.

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something that reports its own errors, without waiting for it."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._started.add(future)  # A loop holds its tasks only weakly.
        future.add_done_callback(self._started.discard)

    def cancel(self, task: asyncio.Task[Any]) -> None:
        if not self._stopping:
            self._loop.call_soon_threadsafe(task.cancel)

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            atexit.unregister(self.stop)
            self._loop.call_soon_threadsafe(self._stop.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()
