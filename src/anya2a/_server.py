"""uvicorn, set up for the gateway."""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp

from anya2a._gateway import Gateway
from anya2a._hub.hub import DRAIN_SECONDS
from anya2a._stalls import WatchedProtocol

#: Seconds to keep an idle connection. Longer than common clients and proxies do, so none sends into a closing one.
_KEEP_ALIVE = 75


class GatewayServer(uvicorn.Server):
    """Serves `app`, which is the gateway or wraps it. Whoever runs it opens and closes the gateway."""

    def __init__(self, app: ASGIApp, gateway: Gateway, drain: float = DRAIN_SECONDS) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            http=WatchedProtocol,
            log_config=None,
            access_log=False,
            proxy_headers=False,  # The guard decides whose to believe.
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=2,
            backlog=4096,
        )
        super().__init__(config)
        self._gateway = gateway
        self._drain = drain
        self.ready = asyncio.Event()

    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn's own handler raises the signal again afterwards, which would make a clean stop look like a crash.
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.ready.set()

    async def on_tick(self, counter: int) -> bool:
        timeout = self._gateway._config.document.server.limits.client_timeout
        if counter % max(1, round(timeout)) == 0:  # There are ten ticks to a second.
            for connection in list(self.server_state.connections):
                if isinstance(connection, WatchedProtocol):
                    connection.look(timeout)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._gateway._drain(self._drain)
        await super().shutdown(sockets)
