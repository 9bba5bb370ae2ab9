"""One HTTP request, as the guard has let it in."""

from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from anya2a._model import exact
from anya2a._model.errors import Declined
from anya2a._model.limits import MIB

T = TypeVar("T")


class Request(Struct, kw_only=True):
    scope: Scope
    receive: Receive
    method: str
    #: Below the gateway's root, with no doubled or closing slash.
    path: str
    #: By name, in lower case.
    headers: dict[str, str]
    #: The caller's, which may be behind a trusted proxy.
    address: str
    #: The gateway's as the caller sees it, with no closing slash.
    base_url: str
    max_body: int
    #: Levels of JSON that the body may have.
    max_depth: int
    #: The values in the route's path.
    params: dict[str, str] = {}

    @property
    def query(self) -> dict[str, str]:
        text = self.scope["query_string"]
        return dict(parse_qsl(text.decode("latin-1"))) if text else {}

    def query_as(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.query, kind, strict=False)
        except msgspec.ValidationError as error:
            raise Declined("invalid", f"The query is not valid: {str(error)[:300]}.") from None

    def check_length(self, received: int = 0) -> None:
        """Starlette's body limit would take 3% of a send's CPU, and its reply names no limit and is in no dialect."""
        length = self.headers.get("content-length", "")
        if max(int(length[:19]) if length.isdecimal() else 0, received) > self.max_body:
            limit = f"{self.max_body:,} bytes" if self.max_body % MIB else f"{self.max_body // MIB} MiB"
            raise Declined("too large", f"The request is over the limit of {limit}.")

    async def body(self) -> bytes:
        received, chunks = 0, []
        self.check_length()
        while True:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            if (received := received + len(chunks[-1])) > self.max_body:
                self.check_length(received)
            if not message.get("more_body"):
                return b"".join(chunks)

    async def json(self) -> Any:
        try:
            return exact.loads(await self.body(), self.max_depth)
        except ValueError as error:
            raise Declined("invalid", f"The body is not valid JSON: {error}.") from None
