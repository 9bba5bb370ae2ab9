"""A limit on each of an exchange's waits, with one timer for all of them.

A stream waits once for each event. `asyncio.timeout` would set and cancel a timer each time, which is a twelfth of what
relaying an event costs. This timer is left to run, and set again only if it finds that the wait in hand has time left.
"""

import asyncio
import math
from typing import Self


class SilenceLimit:
    __slots__ = ("_cancels", "_due", "_expired", "_loop", "_task", "_timer", "_until")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._task: asyncio.Task[object] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._until = math.inf
        self._cancels = 0
        self._expired = False

    def of(self, seconds: float | None) -> Self:
        """For `with`, which raises TimeoutError if it takes longer."""
        if seconds is not None and (task := asyncio.current_task(self._loop)):
            self._task, self._cancels, self._until = task, task.cancelling(), self._loop.time() + seconds
            if self._until < self._due:
                self._set_timer()
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        if self._expired and task:
            self._expired = False
            if task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
                raise TimeoutError

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._due = None, math.inf

    def _set_timer(self) -> None:
        self.close()
        self._timer, self._due = self._loop.call_at(self._until, self._look), self._until

    def _look(self) -> None:
        if self._task and self._until > self._due:
            self._set_timer()
            return
        self.close()
        if self._task:
            self._expired = True
            self._task.cancel()
