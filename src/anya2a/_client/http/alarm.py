"""`asyncio.timeout` for a wait that is made again and again, as for each event of a stream.

Making and cancelling a timer for each wait would be much of an event's cost. This keeps one, and when it rings early,
sets it again for the wait that is then under way.
"""

import asyncio
from typing import Any, Self


class Alarm:
    __slots__ = ("_at", "_cancels", "_rang", "_task", "_timer", "_timer_at")

    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._at = self._timer_at = 0.0
        self._rang = False
        self._cancels = 0  # Those that the task had been asked for before the wait.

    def after(self, seconds: float | None) -> Self:
        if seconds is not None and (task := asyncio.current_task()):
            self._task, self._at = task, task.get_loop().time() + seconds
            self._cancels = task.cancelling()
            if self._timer is None or self._at < self._timer_at:
                self._set(task)
        return self

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def __enter__(self) -> None:
        self._rang = False

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task, self._task = self._task, None
        if self._rang and task and task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
            raise TimeoutError

    def _set(self, task: asyncio.Task[Any]) -> None:
        self.close()
        self._timer, self._timer_at = task.get_loop().call_at(self._at, self._ring), self._at

    def _ring(self) -> None:
        self._timer = None
        if self._task and self._at > self._timer_at:
            self._set(self._task)
        elif self._task:
            self._rang = True
            self._task.cancel()
