"""The bridge over streamable HTTP."""

import asyncio

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from anya2a._fronts.mcp.bridge import Bridge
from anya2a._model.limits import MAX_REQUEST


class HttpBridge:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._manager = StreamableHTTPSessionManager(
            bridge.server,
            # The gateway's guard has already checked Host and Origin.
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),
            max_request_body_size=MAX_REQUEST,
        )
        self._running = asyncio.Event()
        self._stop = asyncio.Event()
        # The manager must be entered and left in one task, and no request's task lives long enough.
        self._task = asyncio.create_task(self._run(), name="anya2a-mcp")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._running.wait()
        await self._manager.handle_request(scope, receive, send)

    async def aclose(self) -> None:
        self._stop.set()
        await self._task
        await self._bridge.finish()

    async def _run(self) -> None:
        async with self._manager.run():
            self._running.set()
            await self._stop.wait()
