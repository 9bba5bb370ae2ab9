"""uvicorn, set up for the gateway."""

import asyncio
import logging
import socket
import time

import uvicorn
from starlette.types import ASGIApp

from anya2a._serve.stalls import WatchedProtocol
from anya2a._serve.tls import load_certificate
from anya2a._wiring.gateway import Gateway

#: Seconds to keep an idle connection. Longer than common clients and proxies do, so none sends into a closing one.
KEEP_ALIVE = 75
#: Connections that may wait to be accepted, so that a burst of callers is not refused. Linux allows no more by default.
BACKLOG = 4096
#: Seconds for requests to end. The hub has been drained by then, so they have nothing left to wait for.
GRACE = 2
#: Seconds for the requests on connections that were just accepted to arrive and be admitted.
_LAST_ARRIVALS = 0.2
#: Seconds before the end of the grace at which the connections that are left are broken.
_BREAK_EARLY = 0.1
_CLOSE = b"connection", b"close"


class GatewayServer(uvicorn.Server):
    """Serves the gateway, or an `app` that wraps it. Whoever runs it opens and closes the gateway."""

    def __init__(self, gateway: Gateway, app: ASGIApp | None = None, *, has_successor: bool = False) -> None:
        """If it `has_successor`, its parent keeps the port open, and new callers can wait there for the next server."""
        config = uvicorn.Config(
            app or gateway,
            lifespan="off",
            ws="none",
            http=WatchedProtocol,
            log_config=None,
            access_log=False,
            proxy_headers=False,  # The guard decides whose to believe.
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE,
            timeout_graceful_shutdown=GRACE,
            backlog=BACKLOG,
        )
        super().__init__(config)
        self._settings = gateway.settings
        self._drain = self._settings.drain
        self._delay = self._settings.drain_delay
        self._has_successor = has_successor
        self._unready_since: float | None = None
        self.gateway = gateway
        self.certificate = load_certificate(gateway.served.config)
        self.scheme = "https" if self.certificate else "http"
        self.ready = asyncio.Event()

    def handle_exit(self, sig: int, frame: object) -> None:
        # uvicorn's own handler raises the signal again afterwards, which would make a clean stop look like a crash.
        self.should_exit = True

    def stop_now(self) -> None:
        self._drain = self._delay = 0
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.ssl = self.certificate.context if self.certificate else None
        await super().startup(sockets)
        self.ready.set()

    async def on_tick(self, counter: int) -> bool:
        timeout = self._settings.limits.client_timeout
        if counter % max(1, round(timeout)) == 0:  # There are ten ticks to a second.
            for connection in list(self.server_state.connections):
                if isinstance(connection, WatchedProtocol):
                    connection.look(timeout)
        return await super().on_tick(counter) and self._has_been_unready()

    def _has_been_unready(self) -> bool:
        if self._unready_since is None:
            self._unready_since = time.monotonic()
            self.gateway.leaving = True
            # So that a balancer keeps no idle connection, to send into just as it closes.
            self.config.encoded_headers.append(_CLOSE)
            self.server_state.default_headers = [*self.server_state.default_headers, _CLOSE]
        return time.monotonic() >= self._unready_since + self._delay

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = time.monotonic() + self._drain
        if self._has_successor:
            self._stop_accepting(sockets)
            await asyncio.sleep(_LAST_ARRIVALS)
            for connection in list(self.server_state.connections):
                connection.shutdown()  # An idle one closes, and any other after its reply.
        if self._delay:
            # Other replicas take the new work. A balancer can always retry a refused connection, but not a 503.
            self._stop_accepting(sockets)
            while self.gateway.running_turns and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        await self.gateway.drain(max(deadline - time.monotonic(), 0))
        # uvicorn would cancel the requests that are left, and give each a traceback and a plain 500. A broken
        # connection tells a caller that its outcome is unknown.
        breaking = asyncio.get_running_loop().call_later(GRACE - _BREAK_EARLY, self._break_connections)
        try:
            await super().shutdown(sockets)
        finally:
            breaking.cancel()

    def _break_connections(self) -> None:
        logging.getLogger("uvicorn.error").addFilter(_is_not_a_cancel)
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    def _stop_accepting(self, sockets: list[socket.socket] | None) -> None:
        for server in self.servers:
            server.close()
        for each in sockets or ():
            each.close()


def _is_not_a_cancel(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
