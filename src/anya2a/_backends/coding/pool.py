"""The processes of one coding agent. No more than `size` are alive, and none idles for longer than `idle` seconds."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from anya2a._backends.coding.session import Session


class Pool:
    def __init__(self, size: int, idle: float) -> None:
        self._size = size
        self._idle_seconds = idle
        self._slots = asyncio.Semaphore(size)
        self._busy = 0
        #: By conversation, oldest first.
        self._idle: dict[str, tuple[Session, Hashable, asyncio.TimerHandle]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def slot(self, conversation: str, mark: Hashable) -> AsyncIterator[Session | None]:
        """Wait for room to run a turn. Gives the conversation's process, if it was kept with the same `mark`."""
        async with self._slots:
            self._busy += 1
            try:
                session, kept_as, timer = self._idle.get(conversation) or (None, None, None)
                if session and timer and kept_as == mark and not session.child.exited.done():
                    timer.cancel()
                    del self._idle[conversation]
                    yield session
                    return
                self._retire(conversation)
                while self._busy + len(self._idle) > self._size:
                    self._retire(next(iter(self._idle)))
                await self._ended()
                yield None
            finally:
                self._busy -= 1

    def keep(self, conversation: str, mark: Hashable, session: Session) -> None:
        timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._retire, conversation)
        self._idle[conversation] = session, mark, timer

    async def close(self) -> None:
        for conversation in list(self._idle):
            self._retire(conversation)
        await self._ended()

    def _retire(self, conversation: str) -> None:
        if conversation in self._idle:
            session, _, timer = self._idle.pop(conversation)
            timer.cancel()
            ending = asyncio.create_task(session.child.end(), name="anya2a-retire")
            self._ending.add(ending)
            ending.add_done_callback(self._ending.discard)

    async def _ended(self) -> None:
        if self._ending:
            await asyncio.wait(self._ending)
