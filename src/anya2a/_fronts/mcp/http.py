"""The bridge over streamable HTTP. Each owner has a bridge of its own, and so sessions of its own."""

import asyncio
import time
from contextvars import ContextVar

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anya2a._fronts.mcp.bridge import CLIENT_LEFT, Bridge
from anya2a._fronts.mcp.sessions import Sessions
from anya2a._fronts.site import Caller, Site
from anya2a._http.request import Request
from anya2a._hub.background import Background
from anya2a._model.access import Principal
from anya2a._model.settings import McpSettings

#: Seconds after which an unused session ends, and a bridge with it.
_IDLE = 1800
#: Of the request at hand, for the audit trail. A bridge serves an account's requests from any address.
_ADDRESS = ContextVar("mcp_address", default="")


class HttpBridges:
    def __init__(self, site: Site, limits: McpSettings, *, sessions: bool) -> None:
        """A session lives in one process, so there are none where the next request may reach another."""
        self._site, self._limits, self._sessions = site, limits, sessions
        self._served: dict[Principal, _Served] = {}
        self._background = Background()

    def handler(self, request: Request, caller: Caller) -> ASGIApp:
        caller.open_stream()  # Any request may be answered with one.
        principal = caller.view.principal
        _ADDRESS.set(request.address)
        if principal not in self._served:
            for idle in [each for each, served in self._served.items() if served.idle]:
                self._served.pop(idle).stop.set()
            bridge = Bridge(lambda depth: self._site.view(principal, depth, _ADDRESS.get()), self._limits)
            self._served[principal] = _Served(bridge, request.max_body, self._sessions)
            self._background.start(self._served[principal].run(), "mcp")
        return RequestBodyLimitMiddleware(self._served[principal].handle, request.max_body)

    async def aclose(self) -> None:
        for served in self._served.values():
            served.stop.set()
        await asyncio.gather(*self._background.tasks)


class _Served:
    def __init__(self, bridge: Bridge, max_body: int, sessions: bool) -> None:
        self._bridge = bridge
        self._manager = StreamableHTTPSessionManager(
            bridge.server,
            # The gateway's guard has already checked Host and Origin.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=max_body,
            stateless=not sessions,
            session_idle_timeout=_IDLE,
            max_sessions=None,  # It would refuse a new client. `Sessions` ends an unused one in its place.
        )
        self._sessions = Sessions(self._manager.handle_request)
        self._running = asyncio.Event()
        self._requests = 0
        self._used = time.monotonic()
        self.stop = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self._requests and time.monotonic() > self._used + _IDLE

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting_drop() -> Message:
            """A request also ends when its token does, which is not its client's cancel."""
            message = await receive()
            if message["type"] == "http.disconnect":
                left.set()
            return message

        CLIENT_LEFT.set(left := asyncio.Event())
        self._requests += 1
        try:
            await self._running.wait()
            await self._sessions.handle(scope, noting_drop, send)
        finally:
            self._requests, self._used = self._requests - 1, time.monotonic()

    async def run(self) -> None:
        """The manager must be entered and left in one task, and no request's task lives long enough."""
        async with self._manager.run():
            self._running.set()
            await self.stop.wait()
        await self._bridge.finish()
