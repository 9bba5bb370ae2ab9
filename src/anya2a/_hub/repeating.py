"""Work that is tried again: on a timer, or until the log allows it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import TypeVar

from anya2a._model.errors import Problem, StorageError

logger = logging.getLogger("anya2a")

T = TypeVar("T")

#: Seconds between attempts while the log is out of use.
RETRY_SECONDS = 0.5


def repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
    async def for_ever() -> None:
        while True:
            try:
                await chore()
            except (StorageError, Problem) as error:
                logger.debug("A background job will try again: %s", error)
            except Exception:
                logger.exception("A background job failed, and will try again")
            await asyncio.sleep(seconds)

    # It belongs to no request, even if one opened the hub, so it takes no trace from one.
    return asyncio.create_task(for_ever(), name="anya2a-chore", context=Context())


async def despite_faults(step: Callable[[], Awaitable[T]]) -> T:
    """A storage fault pauses a turn, and never ends it."""
    while True:
        with suppress(StorageError):
            return await step()
        await asyncio.sleep(RETRY_SECONDS)
