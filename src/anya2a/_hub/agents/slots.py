"""The turns that an agent may run at once in one process, shared fairly among accounts."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    """A free slot goes to the waiting account that has the fewest, and each account's turns go in order.

    Turns may be long, so if accounts `share` the agent, an eighth of the slots is only for those that have none.
    """

    def __init__(self, count: int, *, share: bool) -> None:
        self._count, self._reserved = count, count // 8 if share else 0
        self._held = Counter[str]()
        #: In the order in which the accounts were last served.
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def one_for(self, owner: str, *, signed_in: bool) -> AsyncIterator[None]:
        """Without auth there is one account, so nothing is kept back from it."""
        owner, turn = owner if signed_in else "", asyncio.get_running_loop().create_future()
        self._waiting.setdefault(owner, deque()).append(turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancel() and not turn.cancelled():
                self._held -= Counter([owner])
            self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and (free := self._count - self._held.total()):
            owner = min(self._waiting, key=lambda each: (self._held[each], not each))
            if owner and self._held[owner] and free <= self._reserved:
                return
            queue = self._waiting.pop(owner)
            if not (turn := queue.popleft()).done():
                turn.set_result(None)
                self._held[owner] += 1
            if queue:
                self._waiting[owner] = queue
