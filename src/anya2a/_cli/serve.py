"""`serve`."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anya2a._cli.output.text import LogFormatter, write
from anya2a._config.files import load_config
from anya2a._fronts.a2a.cards import agent_base
from anya2a._hub.repeating import repeat
from anya2a._model import ids
from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._monitor.logs import JsonFormatter
from anya2a._serve.grpc import check_unused
from anya2a._serve.process import address_of, listen, run_server
from anya2a._serve.reload import Hangups, reread
from anya2a._serve.server import GatewayServer
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.served import Flags, Lineup

logger = logging.getLogger("anya2a.serve")


def run(
    what: list[str],
    bind: str,
    port: int,
    insecure: bool,
    allow_http: bool,
    config: Path | None,
    db: str | None,
    workers: int,
    json_logs: bool,
) -> None:
    if workers > 1 and sys.platform == "win32":
        raise UsageError("--workers does not work on Windows. Run several gateways on one --db instead.")
    set_up_logs(json_logs)
    # For the functions that call other agents.
    os.environ.update({name: str(value) for name, value in (("ANYA2A_DB", db), ("ANYA2A_CONFIG", config)) if value})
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
            from anya2a._serve.supervisor import Parent

            check_unused(listener, server.grpc_port)
            Parent(workers, lineup, listener, environ).run()


def set_up_logs(as_json: bool) -> None:
    handler, ours = logging.StreamHandler(), logging.getLogger("anya2a")
    handler.setFormatter(JsonFormatter() if as_json else LogFormatter())
    ours.handlers, ours.propagate = [handler], False
    ours.getChild("serve").setLevel(logging.INFO)
    if as_json:
        ours.getChild("turns").setLevel(logging.INFO)
        logging.getLogger().addHandler(handler)
        logging.captureWarnings(True)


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

    async def when_ready() -> bool:
        chores.append(repeat(0.2, heed_hangups))  # It ends with the loop.
        await announce(gateway, listener, lineup, write)
        return True

    run_server(server, listener, when_ready)


async def announce(gateway: Gateway, listener: socket.socket, lineup: Lineup, say: Callable[[str], None]) -> None:
    address = address_of(listener)
    public_url = (lineup.config.document.server.public_url or address).rstrip("/")
    await announce_agents(gateway, address, public_url, say)
    say(f"The console is at {public_url}/console\n")


async def announce_agents(gateway: Gateway, address: str, public_url: str, say: Callable[[str], None]) -> None:
    say(f"anya2a is listening on {address}/\n")
    agents = (await gateway._site.hub()).agents
    with suppress(TimeoutError):
        await asyncio.wait_for(agents.refresh(), 3)
    urls = {ids.short(agent_id): agent_base(public_url, agent_id) for agent_id in agents.ids()}
    width = max(map(len, urls), default=0)
    for name, url in urls.items():
        say(f"  {name:<{width}}  {url}\n")
