"""Serves an ASGI app on loopback, with the stack and settings of `anya2a serve`."""

import socket
from collections.abc import Awaitable, Callable

import uvicorn
import uvloop
from starlette.types import ASGIApp


def serve(make_app: Callable[[str], Awaitable[ASGIApp]], port: int = 0) -> None:
    """`make_app` is given the app's own URL, which is then printed."""

    async def main() -> None:
        listener = socket.create_server(("127.0.0.1", port), backlog=4096)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        config = uvicorn.Config(
            await make_app(url),
            http="httptools",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            backlog=4096,
            timeout_graceful_shutdown=1,
        )
        print(url, flush=True)
        await uvicorn.Server(config).serve([listener])

    uvloop.run(main())
