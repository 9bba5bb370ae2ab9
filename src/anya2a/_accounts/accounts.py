"""Who a request is from.

A token is checked again for as long as its request lasts, and the request ends soon after the token does.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from anya2a._accounts.quotas import Quotas
from anya2a._model import newest_tokens
from anya2a._model.access import ANONYMOUS, STRANGER, Principal
from anya2a._model.errors import Declined, Error
from anya2a._model.ids import KEY_PREFIX
from anya2a._model.origin import CALLERS_TOKEN
from anya2a._model.stored import Key

#: Gives an API key's row, and the time by the log's clock.
FindKey = Callable[[str], Awaitable[tuple[Key | None, int]]]
#: Checks a JWT. It gives its principal and its expiry, or None.
Verifier = Callable[[str], Awaitable[tuple[Principal, float] | None]]

#: Seconds for which a token that was found good is not checked again. A revoked key works this much longer.
_KEY_TRUST = 1.0
_JWT_TRUST = 60.0
#: Seconds between checks of the tokens of open requests. With the trust above, a revoked key's end within 2.
RECHECK_SECONDS = 0.5
#: Tokens that are trusted at once, and the characters of one. They bound the memory that callers can take.
_REMEMBERED, _MAX_TOKEN = 50_000, 16_384


class Accounts:
    def __init__(self, quotas: Quotas, find_key: FindKey | None, jwt: Verifier | None) -> None:
        self._find_key = find_key
        self._jwt = jwt
        self._trusted: dict[str, tuple[Principal, float]] = {}
        self._open: dict[str, set[asyncio.Timeout]] = {}  # What ends each open request, by its token.
        self.quotas = quotas
        self.required = bool(find_key or jwt)

    async def principal(self, authorization: str) -> Principal:
        """Who a request is from. A JWT that passes is kept at hand for as long as the request's work goes on."""
        if not self.required:
            return ANONYMOUS
        principal = await self._signed_in(authorization) or STRANGER
        token = _token_in(authorization)
        # A connection's next request can inherit this one's variables, so it is set each time.
        CALLERS_TOKEN.set(None if principal is STRANGER or token.startswith(KEY_PREFIX) else (principal.id, token))
        return principal

    async def lapsed_key(self, authorization: str) -> tuple[Key, str] | None:
        """The key that a request was refused with, if it once was one, and what became of it."""
        token = _token_in(authorization)
        key, now = await self._find_key(token) if self._find_key and token.startswith(KEY_PREFIX) else (None, 0)
        return (key, key.state(now)) if key else None

    def while_valid(self, authorization: str) -> AbstractAsyncContextManager[None]:
        """Around a request that was admitted. It is declined if the token is revoked or expires meanwhile."""
        return self._until_lapsed(authorization) if self.required else nullcontext()

    async def recheck(self) -> None:
        """End the open requests whose tokens no longer hold. One that cannot be checked just now goes on."""
        for authorization in list(self._open):
            with suppress(Error):
                if await self._signed_in(authorization) is None:
                    for limit in self._open.get(authorization, ()):
                        if not limit.expired():
                            limit.reschedule(0)

    @asynccontextmanager
    async def _until_lapsed(self, authorization: str) -> AsyncIterator[None]:
        limits = self._open.setdefault(authorization, set())
        try:
            async with asyncio.timeout(None) as limit:
                limits.add(limit)
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise sign_in_first() from None
        finally:
            limits.discard(limit)
            if not limits:
                del self._open[authorization]

    async def _signed_in(self, authorization: str) -> Principal | None:
        known, now = self._trusted.get(authorization), time.time()
        if known and now < known[1]:
            return known[0]
        token, found = _token_in(authorization), None
        if token.startswith(KEY_PREFIX):
            key, log_time = await self._find_key(token) if self._find_key else (None, 0)
            if key and key.state(log_time) == "active":
                found = Principal(key.owner, key.groups, key=key.id), now + _KEY_TRUST
        elif token and self._jwt and (verified := await self._jwt(token)):
            found = verified[0], min(verified[1], now + _JWT_TRUST)
            newest_tokens.note(verified[0], token, verified[1])
        if found:
            if len(self._trusted) >= _REMEMBERED:
                self._trusted.clear()
            self._trusted[authorization] = found
        return found[0] if found else None


def _token_in(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" and len(token) <= _MAX_TOKEN else ""


def sign_in_first() -> Declined:
    """The same whatever was wrong with the token, and whether or not the thing asked for exists."""
    return Declined("no token", "Send a valid API key or token, as Authorization: Bearer TOKEN.")
