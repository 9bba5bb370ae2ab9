"""Work that no request waits for, and work that is tried again until the log allows it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

from anya2a._model.errors import Declined, StorageError

logger = logging.getLogger("anya2a")

T = TypeVar("T")

#: Seconds between attempts while the log is out of use.
RETRY_SECONDS = 0.5


class Background:
    """Owns asyncio tasks. A TaskGroup cannot, since a hub may be opened in one task and closed in another."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T], name: str, context: Context | None = None) -> asyncio.Task[T]:
        """Unless given a context, it belongs to no request, and takes no trace or rights from the one that began it."""
        task = asyncio.create_task(work, name=f"anya2a-{name}", context=Context() if context is None else context)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    def repeat(self, seconds: float, job: Callable[[], Awaitable[None]], name: str) -> None:
        async def for_ever() -> None:
            while True:
                try:
                    await job()
                except (StorageError, Declined) as error:
                    logger.debug("The background job %s will try again: %s", name, error)
                except Exception:
                    logger.exception("The background job %s failed, and will try again", name)
                await asyncio.sleep(seconds)

        self.start(for_ever(), name)

    async def aclose(self) -> None:
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)


async def despite_faults(step: Callable[[], Awaitable[T]]) -> T:
    """A storage fault pauses a turn, and never ends it."""
    while True:
        with suppress(StorageError):
            return await step()
        await asyncio.sleep(RETRY_SECONDS)
