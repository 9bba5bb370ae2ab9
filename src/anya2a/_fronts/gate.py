"""Who a request is from. One that is from no account never reaches the gateway's routes, only its lobby."""

import time
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._fronts.callers import Caller, Callers
from anya2a._fronts.replies import refusal
from anya2a._hub.hub import Hub
from anya2a._hub.tasks import LOCAL
from anya2a._model.errors import Error, Problem
from anya2a._model.ids import KEY_PREFIX

#: Checks a JWT. It gives the owner and the token's expiry, or None.
Verifier = Callable[[str], Awaitable[tuple[str, float] | None]]

#: Seconds for which a token that was found good is not checked again. A revoked key works this much longer.
_KEY_TRUST = 1.0
_JWT_TRUST = 60.0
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
        self.callers = callers
        self.required = api_keys or jwt is not None

    async def admit(self, authorization: str, address: str) -> Caller | None:
        """The account that a request is from, if any. Raises Busy if it, or else its address, is over its rate."""
        owner = LOCAL if not self.required else await self._owner(authorization)
        # No owner has a NUL in its name.
        caller = self.callers.named(owner or f"\0{address}")
        caller.request()
        return caller if owner else None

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
    """Adds `caller` to the scope, and answers for the errors that a route raises before it replies."""

    def __init__(self, app: ASGIApp, lobby: ASGIApp, accounts: Accounts) -> None:
        self._app = app
        self._lobby = lobby
        self._accounts = accounts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            authorization = scope["headers_by_name"].get("authorization", "")
            scope["caller"] = caller = await self._accounts.admit(authorization, scope["address"])
            await (self._app if caller else self._lobby)(scope, receive, send)
        except ClientDisconnect:
            pass
        except Error as error:
            await refusal(error)(scope, receive, send)
