"""One request of the console's page, and how a function that answers it becomes a route."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from starlette.responses import Response

from anya2a._fronts.site import Caller, Handler, Site
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._hub.lists import Lists
from anya2a._hub.tasks import Whose
from anya2a._hub.view import View
from anya2a._model.audit import Action
from anya2a._model.errors import TaskNotFound
from anya2a._model.hosts import is_loopback
from anya2a._model.stored import Record

_Text = Annotated[str, Meta(max_length=1024, pattern=r"^[^\x00]*$")]
_Hours = Annotated[int, Meta(ge=1, le=24 * 366)]


class Params(Struct, frozen=True):
    """Every query parameter that some route takes."""

    #: An account, or `*` for all. Only an operator may name any but its own.
    owner: _Text = ""
    agent: _Text = ""
    context: _Text = ""
    state: _Text = ""
    hours: _Hours | None = None
    find: _Text = ""
    page: _Text = ""
    after: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    follow: bool = True
    dialect: _Text = "1.0"


class Asked(Struct, frozen=True):
    site: Site
    view: View
    params: Params
    request: Request

    @classmethod
    def of(cls, request: Request, caller: Caller) -> Self:
        return cls(caller.site, caller.view, request.query_as(Params), request)

    @property
    def lists(self) -> Lists:
        return self.view.lists(Whose.EVERYONES if self.params.owner == "*" else self.params.owner or Whose.OWN)

    @property
    def is_local(self) -> bool:
        """From a user of this machine, and not from a proxy on it, which names another host or needs --insecure."""
        host = urlsplit(self.request.base_url).hostname or ""
        return not self.site.insecure and is_loopback(self.request.address) and is_loopback(host)

    async def record(self, action: Action = "read") -> Record:
        task_id = self.request.params["id"]
        if not task_id.isprintable():
            raise TaskNotFound
        return await self.view.tasks().record(task_id, action)


def route(path: str, answer: Callable[[Asked], Awaitable[Any]], method: str = "GET") -> Route[Handler]:
    async def handle(request: Request, caller: Caller) -> Response:
        return json_response(await answer(Asked.of(request, caller)), headers={"Cache-Control": "no-store"})

    return Route(f"/console/api/{path}", handle, (method,))
