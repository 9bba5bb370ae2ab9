"""Who a request is from.

A token is checked again for as long as its request lasts, and the request ends soon after the token does.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from anya2a._accounts.quotas import Quota, Quotas
from anya2a._model.access import ANONYMOUS, STRANGER, Principal
from anya2a._model.errors import Declined, Error
from anya2a._model.ids import KEY_PREFIX

#: Gives an API key's owner, or None.
KeyOwner = Callable[[str], Awaitable[str | None]]
#: Checks a JWT. It gives the owner and the token's expiry, or None.
Verifier = Callable[[str], Awaitable[tuple[str, float] | None]]

#: Seconds for which a token that was found good is not checked again. A revoked key works this much longer.
_KEY_TRUST = 1.0
_JWT_TRUST = 60.0
#: Seconds between checks of the tokens of open requests. With the trust above, a revoked key's end within 2.
RECHECK_SECONDS = 0.5
#: Tokens that are trusted at once, and the characters of one. They bound the memory that callers can take.
_REMEMBERED, _MAX_TOKEN = 50_000, 16_384


class Accounts:
    def __init__(self, quotas: Quotas, key_owner: KeyOwner | None, jwt: Verifier | None) -> None:
        self._key_owner = key_owner
        self._jwt = jwt
        self._trusted: dict[str, tuple[str, float]] = {}
        self._open: dict[str, set[asyncio.Timeout]] = {}  # What ends each open request, by its token.
        self.quotas = quotas
        self.required = bool(key_owner or jwt)

    async def admit(self, authorization: str, address: str) -> tuple[Principal, Quota]:
        """Who a request is from. Declined if its account, or else its address, is over its rate."""
        principal = ANONYMOUS
        if self.required:
            principal = Principal(owner) if (owner := await self._owner(authorization)) else STRANGER
        # No owner has a NUL in its name.
        quota = self.quotas.named(principal.id or f"\0{address}")
        quota.request()
        return principal, quota

    def while_valid(self, authorization: str) -> AbstractAsyncContextManager[None]:
        """Around a request that was admitted. It is declined if the token is revoked or expires meanwhile."""
        return self._until_lapsed(authorization) if self.required else nullcontext()

    async def recheck(self) -> None:
        """End the open requests whose tokens no longer hold. One that cannot be checked just now goes on."""
        for authorization in list(self._open):
            with suppress(Error):
                if await self._owner(authorization) is None:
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

    async def _owner(self, authorization: str) -> str | None:
        known, now = self._trusted.get(authorization), time.time()
        if known and now < known[1]:
            return known[0]
        scheme, _, token = authorization.strip().partition(" ")
        token, found = token.strip(), None
        if scheme.lower() != "bearer" or len(token) > _MAX_TOKEN:
            return None
        if token.startswith(KEY_PREFIX):
            owner = self._key_owner and await self._key_owner(token)
            found = (owner, now + _KEY_TRUST) if owner else None
        elif self._jwt and (verified := await self._jwt(token)):
            found = verified[0], min(verified[1], now + _JWT_TRUST)
        if found:
            if len(self._trusted) >= _REMEMBERED:
                self._trusted.clear()
            self._trusted[authorization] = found
        return found[0] if found else None


def sign_in_first() -> Declined:
    """The same whatever was wrong with the token, and whether or not the thing asked for exists."""
    return Declined("no token", "Send a valid API key or token, as Authorization: Bearer TOKEN.")
