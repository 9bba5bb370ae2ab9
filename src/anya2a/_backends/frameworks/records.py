"""Records that a step stores while it runs, for its next attempt. A retry of the task has them too."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

from anya2a._backends.durable.replay import Replay
from anya2a._model import exact
from anya2a._model.steps import RECORD, Entry


class Records:
    """Any thread may add one. They are committed in order."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._lock = threading.Lock()
        bodies = {int(key.removeprefix(RECORD)): body for key, body in replay.records.items()}
        self.all: list[dict[str, Any]] = [exact.loads(bodies[number]) for number in sorted(bodies)]

    @property
    def is_closed(self) -> bool:
        return self._replay.is_over

    def add(self, record: dict[str, Any]) -> None:
        link, log, body = self._replay.link, self._replay.log, exact.dumps(record)
        with self._lock:
            entry = Entry(f"{RECORD}{len(self.all)}", "note", "", "done", log.now(), body)
            self.all.append(record)
            if not self.is_closed:
                link.hub.call_soon_threadsafe(log.store, entry, context=link.context)

    def committed(self) -> Future[None]:
        """Done once all that was added is. It raises if the turn has been stopped."""
        link = self._replay.link
        return asyncio.run_coroutine_threadsafe(link.backend.save(), link.hub)

    def wait(self, seconds: float) -> None:
        """For code that cannot await. On the hub's own thread there is no way to wait."""
        try:
            on_hub = asyncio.get_running_loop() is self._replay.link.hub
        except RuntimeError:
            on_hub = False
        if not on_hub:
            self.committed().result(seconds)
