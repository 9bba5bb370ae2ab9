"""The way of every HTTP request: the guard, the open routes, the account, and then its routes or else A2A.

A request that is from no account reaches none of an account's routes, and one whose token lapses is ended.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anya2a._fronts.a2a.http import public_card, serve_a2a
from anya2a._fronts.site import Handler, OpenHandler, Site
from anya2a._http.guard import Guard
from anya2a._http.request import Request
from anya2a._http.responses import refusal
from anya2a._http.routes import Route, Router
from anya2a._model.access import STRANGER
from anya2a._model.errors import Declined, Error


class App:
    def __init__(
        self,
        site: Site,
        guard: Guard,
        open_routes: Sequence[Route[OpenHandler]],
        account_routes: Sequence[Route[Handler]],
        challenge: Callable[[Request], str],
    ) -> None:
        """`challenge` gives a 401's `WWW-Authenticate`."""
        self._site, self._guard, self._challenge = site, guard, challenge
        self.open_routes, self.account_routes = Router(open_routes), Router(account_routes)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        try:
            app: ASGIApp = partial(self._serve, self._guard.admit(scope, receive))
        except Declined as error:
            return self._refuse(error, scope, receive, send)
        if origins := self._guard.origins:
            app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])
        return app(scope, receive, send)

    async def _refuse(self, error: Declined, scope: Scope, receive: Receive, send: Send) -> None:
        if self._site.accounts.required:
            with suppress(Declined):  # The log is not open yet.
                view = await self._site.view(STRANGER, 0, (scope.get("client") or ("",))[0])
                view.refuse("request", "Host or Origin not allowed")
        await refusal(error)(scope, receive, send)

    async def _serve(self, request: Request, scope: Scope, receive: Receive, send: Send) -> None:
        sent = None  # What the last message of the reply was.

        def noting(message: Message) -> Awaitable[None]:
            nonlocal sent
            sent = message["type"], message.get("more_body", False)
            return send(message)

        try:
            if open_handler := self.open_routes.find(request):
                return await (await open_handler(request))(scope, receive, send)
            with await self._site.admit(request.headers, request.address) as caller:
                if caller.view.principal is STRANGER:
                    return await (await public_card(request, caller))(scope, receive, send)
                handler = self.account_routes.find(request) or serve_a2a
                if not self._site.accounts.required:
                    return await (await handler(request, caller))(scope, receive, send)
                async with self._site.accounts.while_valid(request.headers["authorization"]):
                    await (await handler(request, caller))(scope, receive, noting)
        except ClientDisconnect:
            pass
        except Error as error:
            if sent is None:
                response = refusal(error)
                if response.status_code == 401:
                    response.headers["WWW-Authenticate"] = self._challenge(request)
                await response(scope, receive, send)
            elif sent != ("http.response.body", False):
                await send({"type": "http.response.body", "body": b""})
