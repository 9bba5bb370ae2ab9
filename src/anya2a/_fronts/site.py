"""What every front of one gateway shares."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.types import Scope

from anya2a._http.addresses import AddressRules
from anya2a._http.responses import read_body
from anya2a._hub.hub import Hub
from anya2a._hub.view import View
from anya2a._model import exact
from anya2a._model.errors import Problem
from anya2a._model.origin import depth_in


class Site(Struct, kw_only=True):
    hub: Callable[[], Awaitable[Hub]]
    #: The agent that is also served at the root.
    default: str | None
    heartbeat: float
    max_body: int
    max_depth: int
    max_personas: int
    webhook_rules: AddressRules
    #: The names of the operator's models.
    models: Sequence[str]
    #: Callers must sign in.
    auth: bool

    async def view(self, scope: Scope) -> View:
        """The hub as the request's caller sees it."""
        return (await self.hub()).as_(scope["principal"], depth_in(scope["headers_by_name"]))

    async def read_json(self, request: Request) -> Any:
        try:
            return exact.loads(await read_body(request.scope, request.receive, self.max_body), self.max_depth)
        except ValueError as error:
            raise Problem(400, f"The body is not valid JSON: {error}.") from None
