"""From a request's path to its handler."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct
from starlette.routing import compile_path

from anya2a._http.request import Request
from anya2a._http.responses import WrongMethod

H = TypeVar("H")


class Route(Struct, Generic[H], frozen=True):
    #: In Starlette's form, as in `/v1/models/{name:path}`.
    path: str
    handler: H
    #: With none, it takes any. GET brings HEAD with it.
    methods: Sequence[str] = ("GET",)


class Router(Generic[H]):
    def __init__(self, routes: Sequence[Route[H]]) -> None:
        self.routes = routes
        self._patterns = [compile_path(route.path)[0] for route in routes]
        # Most requests are A2A calls, which match no route, so one comparison sends them on.
        self._starts = tuple(route.path.partition("{")[0] for route in routes)

    def find(self, request: Request) -> H | None:
        if request.path.startswith(self._starts):
            for route, pattern in zip(self.routes, self._patterns, strict=True):
                if match := pattern.match(request.path):
                    if route.methods and request.method.replace("HEAD", "GET") not in route.methods:
                        raise WrongMethod(", ".join(route.methods))
                    request.params = match.groupdict()
                    return route.handler
        return None
