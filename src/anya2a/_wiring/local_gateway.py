"""Whether a URL leads to a gateway that keeps its tasks in the caller's own log."""

import asyncio
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

from anya2a._backends.remote import RemoteAgent
from anya2a._client.discovery.cards import find_card
from anya2a._model.errors import Error
from anya2a._model.hosts import is_loopback, is_valid_url
from anya2a._model.retry import Retry
from anya2a._wiring.connect import Settings, find_agent
from anya2a._wiring.hub import database_path
from anya2a._wiring.log_digest import log_digest

#: Seconds to wait for the card. It covers a gateway that is restarting.
_CARD_WAIT = 5.0


async def shares_log(agent: str, settings: Settings) -> bool:
    """False on any fault, which the call that follows will meet and report."""
    if not (is_valid_url(url := agent.strip()) and is_loopback(urlsplit(url).hostname or "")):
        return False
    with suppress(Error, TimeoutError):
        if ours := log_digest(database_path(settings.get("db"))):
            backend = await find_agent(agent, settings | {"retry": Retry(count=0)})
            assert isinstance(backend, RemoteAgent)
            wait = min(filter(None, (_CARD_WAIT, settings.get("timeout"), settings.get("deadline"))))
            async with aclosing(backend.remote) as remote, asyncio.timeout(wait):
                return (await find_card(remote.http, None)).log_digest == ours
    return False
