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

from msgspec.structs import replace

from anya2a._app import check_agents, check_exposure, checked_access
from anya2a._cli.text import warn, write
from anya2a._config.agents import host
from anya2a._config.files import database_path, load_config, no_config
from anya2a._config.schema import AnyRemote
from anya2a._config.words import provider_for
from anya2a._fronts.cards import agent_base
from anya2a._gateway import Gateway
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._server import GatewayServer


def run(
    what: list[str], bind: str, port: int, insecure: bool, allow_http: bool, config: Path | None, db: str | None
) -> None:
    settings = load_config(config)
    server = settings.document.server
    check_exposure(server, bind, insecure)
    providers = [provider_for(each) for each in what] or settings.document.providers
    if allow_http:
        providers = [replace(each, allow_http=True) if isinstance(each, AnyRemote) else each for each in providers]
    agents = [host(provider, no_config() if what else settings) for provider in providers]
    check_agents(agents, settings.document, all_needed=bool(what))
    if what and not ids.matches(server.default or "", [f"{each.name}/{ids.DEFAULT}" for each in providers]):
        server = replace(server, default=None)  # It names one of the config's agents, which are not being served.
    if bind not in WILDCARD_HOSTS:
        server = replace(server, allowed_hosts=[*server.allowed_hosts, bind])
    elif not (server.public_url or server.allowed_hosts):
        warn("warning: other machines will be refused until server.allowedHosts or server.publicUrl names this one.")
    settings = replace(settings, document=replace(settings.document, server=server))
    gateway = Gateway(agents, settings, database_path(db), checked_access(providers, server))
    listener = listen(bind, port)

    async def announce() -> bool:
        url = (server.public_url or address_of(listener)).rstrip("/")
        await announce_agents(gateway, address_of(listener), url)
        return True

    serve(gateway, listener, announce)


async def announce_agents(gateway: Gateway, address: str, public_url: str) -> None:
    write(f"anya2a is listening on {address}/\n")
    agents = (await gateway._site.hub()).agents
    with suppress(TimeoutError):
        await asyncio.wait_for(agents.refresh(), 3)
    agent_ids = agents.ids()
    width = max((len(ids.short(agent_id)) for agent_id in agent_ids), default=0)
    for agent_id in agent_ids:
        write(f"  {ids.short(agent_id):<{width}}  {agent_base(public_url, agent_id)}\n")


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
    """Serve until a signal comes, or until `when_ready` returns False."""
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
    _allow_many_connections()
    # A turn's objects are freed by reference counts. At the default, a tenth of the CPU goes on finding nothing.
    gc.set_threshold(20_000)

    async def main() -> None:
        server = GatewayServer(gateway, gateway)
        async with gateway:
            serving = asyncio.create_task(server.serve([listener]), name="anya2a-server")
            stay = False
            try:
                await server.ready.wait()
                stay = await when_ready()
            finally:
                server.should_exit |= not stay
                await serving

    with listener:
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
