"""What every front of one gateway shares, and what it knows of a caller."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from msgspec import Struct
from starlette.types import ASGIApp

from anya2a._accounts.accounts import Accounts
from anya2a._accounts.quotas import Quota
from anya2a._fronts.a2a.cards import Cards
from anya2a._http.addresses import AddressRules
from anya2a._http.request import Request
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.view import View
from anya2a._model.access import Principal
from anya2a._model.card import Card
from anya2a._model.origin import depth_in


class Site(Struct, kw_only=True):
    #: The hub for a principal, and for how many agents its request has come through.
    view: Callable[[Principal, int], Awaitable[View]]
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

    async def admit(self, headers: Mapping[str, str], address: str) -> "Caller":
        principal, quota = await self.accounts.admit(headers.get("authorization", ""), address)
        return Caller(self, await self.view(principal, depth_in(headers)), quota)


class Caller(Struct):
    """Who one request is from. Use it in `with`, for as long as the reply lasts."""

    site: Site
    view: View
    quota: Quota
    streaming: bool = False

    def open_stream(self) -> None:
        """Count the reply among the caller's streams, or decline it."""
        self.quota.open_stream()
        self.streaming = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.quota.streams -= self.streaming


Handler = Callable[[Request, Caller], Awaitable[ASGIApp]]
#: It needs no account, and tells nothing about any.
OpenHandler = Callable[[Request], Awaitable[ASGIApp]]
