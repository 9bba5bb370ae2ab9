"""When a turn's events go to the log, if no one is waiting on that.

A commit costs far more than an event does. So while events keep coming, those of all turns gather for a moment and
share one. An event that comes after a pause goes at once.
"""

import asyncio
from collections.abc import Callable

#: About one frame of a display, so a reader does not notice it.
_GATHER_SECONDS = 0.02


class Gatherer:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._due: list[Callable[[], None]] = []
        self._ticking = False

    def soon(self, callback: Callable[[], None]) -> None:
        self._due.append(callback)
        if not self._ticking:
            self._ticking = True
            self.loop.call_soon(self._tick)

    def _tick(self) -> None:
        due, self._due = self._due, []
        self._ticking = bool(due)
        if due:
            self.loop.call_later(_GATHER_SECONDS, self._tick)
        for callback in due:
            callback()
