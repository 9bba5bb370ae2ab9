"""`serve`."""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from anya2a._cli.hangups import Hangups, reread
from anya2a._cli.text import write
from anya2a._config.files import load_config
from anya2a._fronts.cards import agent_base
from anya2a._gateway import Gateway
from anya2a._grpc_server import check_unused, serving_grpc
from anya2a._hub.upkeep import repeat
from anya2a._lineup import Flags, Lineup
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._monitor import logs
from anya2a._monitor.export import exporting
from anya2a._server import GatewayServer

logger = logging.getLogger("anya2a.serve")


def run(
    what: list[str],
    bind: str,
    port: int,
    insecure: bool,
    allow_http: bool,
    config: Path | None,
    db: str | None,
    workers: int = 1,
    json_logs: bool = False,
) -> None:
    if workers > 1 and sys.platform == "win32":
        raise UsageError("--workers does not work on Windows. Run several gateways on one --db instead.")
    logs.set_up(json_logs)
    environ = dict(os.environ)
    lineup = Lineup(Flags(what, bind, insecure, allow_http, config, db, json_logs), load_config(config))
    server = lineup.config.document.server
    if bind in WILDCARD_HOSTS and not (server.public_url or server.allowed_hosts):
        logger.warning("other machines will be refused until server.allowedHosts or server.publicUrl names this one.")
    gateway = lineup.gateway()  # With workers too, for its checks.
    with listen(bind, port) as listener:
        if workers == 1:
            _serve_alone(gateway, lineup, listener)
        else:
            from anya2a._cli.workers import Parent

            check_unused(listener, server.grpc_port)
            Parent(workers, lineup, listener, environ).run()


def _serve_alone(gateway: Gateway, lineup: Lineup, listener: socket.socket) -> None:
    server, hangups = GatewayServer(gateway, gateway), Hangups()
    chores = []

    async def heed_hangups() -> None:
        nonlocal lineup
        server.should_exit |= hangups.terminal_closed
        if not server.should_exit and hangups.take() and (fresh := await asyncio.to_thread(reread, lineup)):
            lineup = fresh
            await lineup.apply(gateway)
            logger.info("The config was reloaded.")

    async def announce() -> bool:
        chores.append(repeat(0.2, heed_hangups))  # It ends with the loop.
        await announce_agents(gateway, *urls_of(listener, lineup))
        write(f"The console is at {urls_of(listener, lineup)[1]}/console\n")
        return True

    run_server(server, listener, announce)


def urls_of(listener: socket.socket, lineup: Lineup) -> tuple[str, str]:
    """The gateway's own address, and the one that its callers use."""
    return address_of(listener), (lineup.config.document.server.public_url or address_of(listener)).rstrip("/")


async def announce_agents(gateway: Gateway, address: str, public_url: str, say: Callable[[str], None] = write) -> None:
    say(f"anya2a is listening on {address}/\n")
    agents = (await gateway._site.hub()).agents
    with suppress(TimeoutError):
        await asyncio.wait_for(agents.refresh(), 3)
    agent_ids = agents.ids()
    width = max((len(ids.short(agent_id)) for agent_id in agent_ids), default=0)
    for agent_id in agent_ids:
        say(f"  {ids.short(agent_id):<{width}}  {agent_base(public_url, agent_id)}\n")


def listen(bind: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        listener = socket.create_server((bind.strip("[]"), port), family=family, backlog=4096)
    except (OSError, TypeError) as error:
        why = os.strerror(error.errno) if isinstance(error, OSError) and error.errno and error.errno > 0 else error
        raise UsageError(f"Cannot listen on {bind} port {port}: {why}. Choose another with --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    address = "localhost" if address in WILDCARD_HOSTS else f"[{address}]" if ":" in address else address
    return f"http://{address}:{port}"


def serve(gateway: Gateway, listener: socket.socket, when_ready: Callable[[], Awaitable[bool]]) -> None:
    run_server(GatewayServer(gateway, gateway), listener, when_ready)


def run_server(
    server: GatewayServer, listener: socket.socket, when_ready: Callable[[], Awaitable[bool]], *, shared: bool = False
) -> None:
    """Serve until a signal comes, or until `when_ready` returns False. Workers have their ports `shared`."""
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    _allow_many_connections()
    # A turn's objects are freed by reference counts. At the default, a tenth of the CPU goes on finding nothing.
    gc.set_threshold(20_000)

    async def main() -> None:
        async with server.gateway, serving_grpc(server.gateway, listener, shared=shared):
            serving = asyncio.create_task(server.serve([listener]), name="anya2a-server")
            stay = False
            try:
                await server.ready.wait()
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
