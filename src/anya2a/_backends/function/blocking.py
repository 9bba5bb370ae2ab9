"""Tell the operator which `async def` agent is holding its event loop, while it does."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

logger = logging.getLogger("anya2a")

#: Seconds for which a loop must be held. A busy one answers in a few milliseconds.
_TOO_LONG = 1.0
#: Seconds before the same function is named again.
_BETWEEN_WARNINGS = 60.0

_lock = threading.Lock()
_watches: dict[asyncio.AbstractEventLoop, "_Watch"] = {}


@contextmanager
def watched(name: str) -> Iterator[None]:
    """Around a function's work, on its loop."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    with _lock:
        watch = _watches.get(loop) or _watches.setdefault(loop, _Watch(loop))
        watch.running[task] = name
    try:
        yield
    finally:
        with _lock:
            watch.running.pop(task, None)


class _Watch:
    """A thread that lives while functions run on a loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._loop_thread = threading.get_ident()
        self._quiet_until: dict[str, float] = {}
        self.running: dict[object, str] = {}
        threading.Thread(target=self._watch, name="anya2a-blocking", daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(_TOO_LONG / 4)
            with _lock:
                if not self.running or self._loop.is_closed():
                    del _watches[self._loop]
                    return
            answered = threading.Event()
            with suppress(RuntimeError):  # The loop has just closed.
                self._loop.call_soon_threadsafe(answered.set)
            if not answered.wait(_TOO_LONG) and self._loop.is_running():
                self._warn()

    def _warn(self) -> None:
        with _lock:
            known = self.running.get(asyncio.current_task(self._loop))
            # A task that a function began cannot be traced back to it.
            who = f"The function {known}" if known else f"Code beside {', '.join(sorted({*self.running.values()}))}"
        frame = sys._current_frames().get(self._loop_thread)  # noqa: SLF001 - it is documented.
        if frame and time.monotonic() > self._quiet_until.get(who, 0):
            self._quiet_until[who] = time.monotonic() + _BETWEEN_WARNINGS
            stack = traceback.extract_stack(frame)
            ours = [at for at, each in enumerate(stack) if "anya2a/_backends" in each.filename.replace("\\", "/")]
            place = stack[min(ours[-1] + 1, len(stack) - 1) if ours else -1]
            logger.warning(
                "%s is blocking its event loop, in %s (%s, line %s), and all else on that loop waits."
                " Make it a plain def, or use asyncio.to_thread.",
                *(who, place.name, place.filename, place.lineno),
            )
