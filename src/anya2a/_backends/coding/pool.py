"""The processes of one coding agent. No more than `size` are alive, and none idles for longer than `idle` seconds.

The hub runs no more than `size` turns at once, so ending idle processes always makes room for a new one.
"""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from anya2a._backends.coding.session import Session


class Pool:
    def __init__(self, size: int, idle: float) -> None:
        self._size = size
        self._idle_seconds = idle
        self._busy = 0
        #: By conversation, oldest first.
        self._idle: dict[str, tuple[Session, Hashable, asyncio.TimerHandle]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def take(self, conversation: str, version: Hashable) -> AsyncIterator[Session | None]:
        """Gives the conversation's process, if it was kept at the same `version`. Otherwise makes room for one."""
        self._busy += 1
        try:
            match self._idle.get(conversation):
                case (session, kept_at, timer) if kept_at == version and not session.child.exited.done():
                    timer.cancel()
                    del self._idle[conversation]
                    yield session
                case _:
                    self._end(conversation)
                    while self._idle and self._busy + len(self._idle) > self._size:
                        self._end(next(iter(self._idle)))
                    await self._wait_for_ends()
                    yield None
        finally:
            self._busy -= 1

    def keep(self, conversation: str, version: Hashable, session: Session) -> None:
        timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._end, conversation)
        self._idle[conversation] = session, version, timer

    async def close(self) -> None:
        for conversation in list(self._idle):
            self._end(conversation)
        await self._wait_for_ends()

    def _end(self, conversation: str) -> None:
        if conversation in self._idle:
            session, _, timer = self._idle.pop(conversation)
            timer.cancel()
            ending = asyncio.create_task(session.child.end(), name="anya2a-end-idle-cli")
            self._ending.add(ending)
            ending.add_done_callback(self._ending.discard)

    async def _wait_for_ends(self) -> None:
        if self._ending:
            await asyncio.wait(self._ending)
