"""Who a request is from. One that is from no account never reaches the gateway's routes, only its lobby.

A token is checked again for as long as its request lasts, and the request ends soon after the token does.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anya2a._accounts.quotas import Caller, Callers
from anya2a._http.responses import refusal
from anya2a._hub.hub import Hub
from anya2a._model.access import ANONYMOUS, STRANGER, Principal
from anya2a._model.errors import Error, Problem
from anya2a._model.ids import KEY_PREFIX

#: Checks a JWT. It gives the owner and the token's expiry, or None.
Verifier = Callable[[str], Awaitable[tuple[str, float] | None]]

#: Seconds for which a token that was found good is not checked again. A revoked key works this much longer.
_KEY_TRUST = 1.0
_JWT_TRUST = 60.0
#: Seconds between checks of the tokens of open requests. With the trust above, a revoked key's end within 2.
RECHECK_SECONDS = 0.5
_REMEMBERED = 50_000
_MAX_TOKEN = 16_384


class Accounts:
    def __init__(
        self, hub: Callable[[], Awaitable[Hub]], callers: Callers, api_keys: bool, jwt: Verifier | None
    ) -> None:
        self._hub = hub
        self._api_keys = api_keys
        self._jwt = jwt
        self._trusted: dict[str, tuple[str, float]] = {}
        self._open: dict[str, set[asyncio.Timeout]] = {}  # What ends each open request, by its token.
        self.callers = callers
        self.required = api_keys or jwt is not None

    async def admit(self, authorization: str, address: str) -> tuple[Principal, Caller]:
        """Who a request is from. Raises Busy if its account, or else its address, is over its rate."""
        principal = ANONYMOUS
        if self.required:
            principal = Principal(owner) if (owner := await self._owner(authorization)) else STRANGER
        # No owner has a NUL in its name.
        caller = self.callers.named(principal.id or f"\0{address}")
        caller.request()
        return principal, caller

    def while_valid(self, authorization: str) -> AbstractAsyncContextManager[None]:
        """Around a request that was admitted. It raises the usual 401 if the token is revoked or expires meanwhile."""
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
            owner = self._api_keys and await (await self._hub()).log.keys.owner_of(token)
            found = (owner, now + _KEY_TRUST) if owner else None
        elif self._jwt and (verified := await self._jwt(token)):
            found = verified[0], min(verified[1], now + _JWT_TRUST)
        if found:
            if len(self._trusted) >= _REMEMBERED:
                self._trusted.clear()
            self._trusted[authorization] = found
        return found[0] if found else None


def sign_in_first() -> Problem:
    """The same whatever was wrong with the token, and whether or not the thing asked for exists."""
    message = "Send a valid API key or token, as Authorization: Bearer TOKEN."
    return Problem(401, message, {"WWW-Authenticate": "Bearer"})


class Gate:
    """Adds `principal` and `caller` to the scope, and answers for the errors that a route raises."""

    def __init__(self, app: ASGIApp, lobby: ASGIApp, accounts: Accounts) -> None:
        self._app = app
        self._lobby = lobby
        self._accounts = accounts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sent = None  # The last message of the reply.

        def noting(message: Message) -> Awaitable[None]:
            nonlocal sent
            sent = message["type"], message.get("more_body", False)
            return send(message)

        try:
            authorization = scope["headers_by_name"].get("authorization", "")
            scope["principal"], scope["caller"] = await self._accounts.admit(authorization, scope["address"])
            if scope["principal"] is STRANGER:
                await self._lobby(scope, receive, send)
            elif not self._accounts.required:
                await self._app(scope, receive, send)
            else:
                async with self._accounts.while_valid(authorization):
                    await self._app(scope, receive, noting)
        except ClientDisconnect:
            pass
        except Error as error:
            if sent is None:
                await refusal(error)(scope, receive, send)
            elif sent != ("http.response.body", False):
                await send({"type": "http.response.body", "body": b""})
