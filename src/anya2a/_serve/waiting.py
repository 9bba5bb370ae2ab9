"""A gateway that starts while its database server is away waits for it. Meanwhile it is alive, and refuses calls."""

import asyncio
import logging
from collections.abc import Callable

from anya2a._store.drivers.connector import ServerAway
from anya2a._wiring.hub import LazyHub

logger = logging.getLogger("anya2a.serve")

_BETWEEN_ATTEMPTS = 0.5


async def try_log(lazy: LazyHub) -> str | None:
    """Open the hub, or say why its database is away. Any other fault is raised."""
    try:
        await lazy.open_now()
    except ServerAway as error:
        lazy.waiting = True
        return error.message.rstrip(".")
    return None


async def wait_for_log(lazy: LazyHub, why: str | None, address: str, stopped: Callable[[], bool]) -> bool:
    """Keep trying, after `try_log` has said `why`. False if the server was stopped first."""
    said = None
    while why:
        if why != said:
            logger.warning("%s. The gateway is listening on %s/, and is not ready until it can.", why, address)
        await asyncio.sleep(_BETWEEN_ATTEMPTS)
        if stopped():
            return False
        said, why = why, await try_log(lazy)
    return True
