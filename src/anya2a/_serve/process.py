"""A process that is given over to one gateway: its port, its event loop and its limits."""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from anya2a._config.files import Config
from anya2a._fronts.a2a.cards import agent_base
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS, bracketed
from anya2a._model.limits import MIB
from anya2a._monitor.export import exporting
from anya2a._serve.grpc import serving_grpc
from anya2a._serve.server import BACKLOG, GatewayServer
from anya2a._serve.waiting import try_log, wait_for_log
from anya2a._wiring.gateway import Gateway

#: From malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def listen(bind: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        listener = socket.create_server((bind.strip("[]"), port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        why = os.strerror(error.errno) if isinstance(error, OSError) and error.errno and error.errno > 0 else error
        raise UsageError(f"Cannot listen on {bind} port {port}: {why}. Choose another with --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket, scheme: str = "http") -> str:
    address, port = listener.getsockname()[:2]
    return f"{scheme}://{'localhost' if address in WILDCARD_HOSTS else bracketed(address)}:{port}"


async def announcement(gateway: Gateway, address: str) -> str:
    public_url, agents = (gateway.settings.public_url or address).rstrip("/"), (await gateway.lazy.open()).agents
    with suppress(TimeoutError):
        await asyncio.wait_for(agents.refresh(), 3)  # A provider that is slow is left out, and is served later.
    width = max((len(ids.short(each)) for each in agents.ids()), default=0)
    lines = [f"  {ids.short(each):<{width}}  {agent_base(public_url, each)}\n" for each in agents.ids()]
    lines += [f"{_setup(gateway.served.config)}\n", f"The console is at {public_url}/console\n"]
    return f"anya2a is listening on {address}/\n{''.join(lines)}"


def _setup(config: Config) -> str:
    auth = config.document.server.auth
    kinds = " and ".join(name for name, is_on in (("API keys", auth.api_keys), ("JWTs", auth.jwt)) if is_on)
    read = f"The config is {config.path}" if config.path else "There is no config file"
    return f"{read}, and auth is {f'on, with {kinds}' if auth.on else 'off'}."


def run_server(
    server: GatewayServer,
    listener: socket.socket,
    when_ready: Callable[[], Awaitable[bool]],
    *,
    shared: bool = False,
    abandoned: Callable[[], bool] = lambda: False,
) -> None:
    """Serve until a signal comes, or until `when_ready` returns False. Workers have their ports `shared`.

    A wait for the database also ends once the server is `abandoned`.
    """
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    _allow_many_connections()
    _return_large_blocks()
    # A turn's objects are freed by reference counts. At the default, a tenth of the CPU goes on finding nothing.
    gc.set_threshold(20_000)

    async def main() -> None:
        lazy, address = server.gateway.lazy, address_of(listener, server.scheme)
        async with AsyncExitStack() as stack:
            away = await try_log(lazy)
            stack.push_async_exit(server.gateway)
            await stack.enter_async_context(serving_grpc(server, listener, shared=shared))
            serving = asyncio.create_task(server.serve([listener]), name="anya2a-server")
            stay = False
            try:
                await server.ready.wait()
                if await wait_for_log(lazy, away, address, lambda: server.should_exit or abandoned()):
                    stay = await when_ready()
            finally:
                server.should_exit |= not stay
                await serving

    with listener, exporting():
        _run(main())


def _run(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32" or sys.implementation.name != "cpython":
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)


def _allow_many_connections() -> None:
    """Each relayed stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _return_large_blocks() -> None:
    """Left alone, glibc moves blocks of up to 32 MiB to its heap, where a file's freed copies stay resident."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):  # Some builds have no ctypes, and musl has no mallopt.
            import ctypes

            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, MIB)
            mallopt(_M_TRIM_THRESHOLD, 2 * MIB)
