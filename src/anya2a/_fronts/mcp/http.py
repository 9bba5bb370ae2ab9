"""The bridge over streamable HTTP. Each owner has a bridge of its own, and so sessions of its own."""

import asyncio
import time
from collections.abc import Callable

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Message, Receive, Scope, Send

from anya2a._accounts.quotas import caller_of
from anya2a._fronts.mcp.bridge import Bridge
from anya2a._model.access import Principal

#: Seconds after which an unused session ends, and a bridge with it.
_IDLE = 1800
_SESSIONS_EACH = 1000


class HttpBridges:
    def __init__(self, make: Callable[[Principal], Bridge], max_body: int, *, sessions: bool) -> None:
        """A session lives in one process, so there are none where the next request may reach another."""
        self._make = make
        self._sessions = sessions
        self._max_body = max_body
        self._served: dict[Principal, _Served] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting_drop() -> Message:
            """A request also ends when its token does, which is not its client's cancel."""
            message = await receive()
            scope["dropped"] = message["type"] == "http.disconnect"
            return message

        principal = scope["principal"]
        if principal not in self._served:
            for idle in [each for each, served in self._served.items() if served.idle]:
                self._served.pop(idle).stop.set()
            self._served[principal] = _Served(self._make(principal), self._max_body, self._sessions)
        with caller_of(scope).stream():  # Any request may be answered with one.
            await self._served[principal].handle(scope, noting_drop, send)

    async def aclose(self) -> None:
        for served in self._served.values():
            served.stop.set()
        await asyncio.gather(*(served.task for served in self._served.values()))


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
            max_sessions=_SESSIONS_EACH,
        )
        self._running = asyncio.Event()
        self._requests = 0
        self._used = time.monotonic()
        self.stop = asyncio.Event()
        # The manager must be entered and left in one task, and no request's task lives long enough.
        self.task = asyncio.create_task(self._run(), name="anya2a-mcp")

    @property
    def idle(self) -> bool:
        return not self._requests and time.monotonic() > self._used + _IDLE

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            await self._running.wait()
            await self._manager.handle_request(scope, receive, send)
        finally:
            self._requests, self._used = self._requests - 1, time.monotonic()

    async def _run(self) -> None:
        async with self._manager.run():
            self._running.set()
            await self.stop.wait()
        await self._bridge.finish()
