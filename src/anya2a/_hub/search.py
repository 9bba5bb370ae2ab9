"""Keeps the index of words up to date while people search. A search says whether it had to do without some tasks."""

import asyncio

from anya2a._hub.background import Background
from anya2a._model.errors import StorageError
from anya2a._store.log import Log
from anya2a._store.words import Words

#: Seconds that a search waits for the index, before it answers from what is there.
_WAIT = 0.25
#: Milliseconds by which a pass may have begun before a search, for that to count as whole.
_FRESH = 1000
#: Milliseconds by which a status may be committed after its time. A write that waits for longer than 10 s fails.
_LATE = 15_000


class Indexer:
    def __init__(self, log: Log, background: Background) -> None:
        self._log, self._words, self._background = log, Words(log.database), background
        #: When the last whole pass began. The first looks at every task, so nothing need be stored.
        self._since: int | None = None
        self._passing: asyncio.Task[None] | None = None

    async def catch_up(self) -> bool:
        """Whether it did in time. If not, it goes on in the background."""
        asked = self._log.now()
        self._passing = self._passing or self._background.start(self._pass(), "words")
        await asyncio.wait([self._passing], timeout=_WAIT)
        return self._since is not None and self._since >= asked - _FRESH

    async def _pass(self) -> None:
        began = self._log.now()
        try:
            stale = None if self._since is None else await self._words.stale_since(self._since - _LATE)
            if stale is None:
                async for some in self._words.all_stale():
                    await self._words.index(some)
            else:
                await self._words.index(stale)
            self._since = began
        except StorageError:
            pass  # The next search tries again, and meanwhile answers from what there is.
        finally:
            self._passing = None
