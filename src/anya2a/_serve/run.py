"""`anya2a serve`: one process, a supervisor and its workers, or a worker that is restarted when files change."""

import asyncio
import logging
import os
import socket
import sys

from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._monitor.logs import set_up_logs
from anya2a._serve.grpc import check_unused
from anya2a._serve.process import address_of, announcement, listen, run_server
from anya2a._serve.reload import Sighup, reread
from anya2a._serve.server import GatewayServer
from anya2a._serve.tls import load_certificate
from anya2a._wiring.backends import load_config
from anya2a._wiring.gateway import Gateway
from anya2a._wiring.served import Flags, Served, check_exposure

logger = logging.getLogger("anya2a.serve")


def serve(flags: Flags, port: int, workers: int, reload: bool) -> None:
    if workers > 1 and sys.platform == "win32":
        raise UsageError("--workers does not work on Windows. Run several gateways on one --db instead.")
    if reload and sys.platform == "win32":
        raise UsageError("--reload does not work on Windows.")
    if reload and workers > 1:
        raise UsageError("--reload runs one process, and cannot go with --workers.")
    set_up_logs(as_json=flags.json_logs)
    named = {"ANYA2A_DB": flags.db, "ANYA2A_CONFIG": flags.config}  # For the functions that call other agents.
    os.environ.update({name: str(value) for name, value in named.items() if value})
    environ = dict(os.environ)
    config = load_config(flags.config)
    check_exposure(settings := config.document.server, flags)
    load_certificate(config)  # Before any worker is started.
    gateway = None if reload else Gateway(Served(flags, config))  # With workers too, for its checks.
    if flags.bind in WILDCARD_HOSTS and not (settings.public_url or settings.allowed_hosts):
        logger.warning("other machines will be refused until server.allowedHosts or server.publicUrl names this one.")
    with listen(flags.bind or "", port) as listener:
        if gateway is None:
            from anya2a._serve.restarter import Restarter

            return Restarter(flags, config, listener, environ).run()
        if workers == 1:
            return _serve_alone(gateway, listener)
        from anya2a._serve.supervisor import Supervisor

        check_unused(listener, gateway.settings.grpc_port)
        return Supervisor(workers, gateway.served, listener, environ).run()


def _serve_alone(gateway: Gateway, listener: socket.socket) -> None:
    server, sighup = GatewayServer(gateway), Sighup()

    async def obey_sighup() -> None:
        server.should_exit |= sighup.terminal_closed
        if not server.should_exit and sighup.take() and (served := await asyncio.to_thread(reread, gateway.served)):
            await gateway.reload(served)
            logger.info("The config was reloaded.")

    async def when_ready() -> bool:
        (await gateway.lazy.open()).background.repeat(0.2, obey_sighup, "sighup")
        print(await announcement(gateway, address_of(listener, server.scheme)), end="", flush=True)
        return True

    run_server(server, listener, when_ready, abandoned=lambda: sighup.terminal_closed)
