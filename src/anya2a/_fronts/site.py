"""What every front of one gateway shares, and what it knows of a caller."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct
from starlette.types import ASGIApp

from anya2a._accounts.accounts import Accounts, sign_in_first
from anya2a._accounts.quotas import Quota, count_request, count_stream
from anya2a._fronts.a2a.cards import Cards
from anya2a._http.addresses import AddressRules
from anya2a._http.request import Request
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.view import View
from anya2a._model.access import Principal
from anya2a._model.card import Card
from anya2a._model.errors import Declined
from anya2a._model.origin import depth_in


class Site(Struct, kw_only=True):
    #: The hub for a principal, for how many agents its request has come through, and for its address.
    view: Callable[[Principal, int, str], Awaitable[View]]
    accounts: Accounts
    #: The agent that is also served at the root.
    default: str | None
    heartbeat: float
    max_personas: int
    webhook_rules: AddressRules
    #: The names of the operator's models.
    models: Sequence[str]
    cards: Cards
    #: Gives an agent's card, if it has one, and doctor's report.
    doctor: Callable[[Hosted], Awaitable[tuple[Card | None, dict[str, Any]]]]
    #: Gives the health of every replica of every agent that has several.
    replicas: Callable[[], Awaitable[list[dict[str, Any]]]]
    #: It may be open to the network without auth, so a caller on loopback may be a proxy.
    insecure: bool

    async def admit(self, headers: Mapping[str, str], address: str) -> "Caller":
        """Declined if its account or a group of it, or else its address, is over its rate."""
        authorization = headers.get("authorization", "")
        principal = await self.accounts.principal(authorization)
        view, quotas = (
            await self.view(principal, depth_in(headers), address),
            self.accounts.quotas.of(principal, address),
        )
        try:
            count_request(quotas)
        except Declined:
            view.refuse("request", "too many requests")
            raise
        return Caller(self, view, quotas, authorization)


class Caller(Struct):
    """Who one request is from. Use it in `with`, for as long as the reply lasts."""

    site: Site
    view: View
    _quotas: list[Quota]
    _authorization: str
    _streaming: bool = False

    def open_stream(self) -> None:
        """Count the reply among the caller's streams, or decline it."""
        try:
            count_stream(self._quotas)
        except Declined:
            self.view.refuse("request", "too many streams")
            raise
        self._streaming = True

    async def turned_away(self) -> Declined:
        """For one who has not signed in, and asks for more than a public card."""
        if lapsed := await self.site.accounts.lapsed_key(self._authorization):
            key, state = lapsed
            self.view.refuse("request", f"{state} key", "", key.id, key.owner)
        else:
            self.view.refuse("request", "invalid token" if self._authorization else "no token")
        return sign_in_first()

    def __repr__(self) -> str:
        return "Caller(...)"  # It holds a token.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        for quota in self._quotas:
            quota.streams -= self._streaming


Handler = Callable[[Request, Caller], Awaitable[ASGIApp]]
#: It needs no account, and tells nothing about any.
OpenHandler = Callable[[Request], Awaitable[ASGIApp]]
