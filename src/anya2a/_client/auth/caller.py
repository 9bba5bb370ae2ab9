"""Whom a request to an agent is for, and the headers that tell the agent.

One client serves all the callers of a gateway. What it keeps for them all, such as the card, is fetched for none of
them, whichever one's call set that off.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote

from anya2a._client.auth.base import Auth, Outgoing
from anya2a._client.auth.headers import checked_name
from anya2a._model import origin
from anya2a._model.access import Principal

_FOR_EVERY_CALLER = ContextVar("for_every_caller", default=False)
#: Marks that stay as they are in a name. A comma parts two groups, and a percent sign begins an escape.
_PLAIN = "!#$&'()*+/:;=?@[]|"


@contextmanager
def for_every_caller() -> Iterator[None]:
    """Around requests whose replies are shared, or the making of an asyncio task that sends such requests."""
    before = _FOR_EVERY_CALLER.set(True)
    try:
        yield
    finally:
        _FOR_EVERY_CALLER.reset(before)


def caller() -> Principal | None:
    """None if the request is for them all."""
    return None if _FOR_EVERY_CALLER.get() else origin.current().principal


class CallerHeaders(Auth):
    label = "caller headers"

    def __init__(self, account: str | None, groups: str | None) -> None:
        self._account, self._groups = account and checked_name(account), groups and checked_name(groups)

    async def sign(self, request: Outgoing) -> None:
        who = caller()
        for header, names in ((self._account, [who.id] if who else []), (self._groups, who.groups if who else ())):
            if header:
                request.drop_header(header)
                if value := ",".join(quote(name, _PLAIN) for name in names):
                    request.headers[header] = value
