"""grpcio's server, set up for the gateway."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from anya2a._model.errors import UsageError
from anya2a._model.hosts import WILDCARD_HOSTS, bracketed
from anya2a._serve.server import GRACE, KEEP_ALIVE, GatewayServer
from anya2a._wire.bindings.grpc import NEEDS_EXTRA


@asynccontextmanager
async def serving_grpc(http: GatewayServer, listener: socket.socket, *, shared: bool = False) -> AsyncIterator[None]:
    """Serve `server.grpcPort`, if it is set, on the address of the HTTP listener. Workers have it `shared`."""
    gateway, settings = http.gateway, http.gateway.settings
    if settings.grpc_port is None:
        yield
        return
    # Agents' programs are started by fork and exec, and gRPC's handlers for a fork would stall or warn at each.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        import grpc

        from anya2a._fronts.a2a.grpc import GrpcFront
    except ImportError as error:
        raise UsageError(f"server.grpcPort: {NEEDS_EXTRA}") from error
    address, http_port = listener.getsockname()[:2]
    host = next(iter(settings.allowed_hosts), "localhost") if address in WILDCARD_HOSTS else address
    url = (settings.public_url or f"{http.scheme}://{bracketed(host)}:{http_port}").rstrip("/")
    family, timeout = "ipv6" if ":" in address else "ipv4", settings.limits.client_timeout
    front = GrpcFront(
        site=gateway.site,
        url=url,
        family=family,
        timeout=timeout,
        max_depth=settings.limits.nesting,
        count=partial(gateway.count_request, "grpc"),
    )
    options = {
        # It is on by default, and a second gateway would then take half of this one's calls.
        "grpc.so_reuseport": int(shared),
        "grpc.max_receive_message_length": _int32(settings.limits.body),
        "grpc.keepalive_time_ms": _int32(settings.heartbeat * 1000),
        "grpc.server_handshake_timeout_ms": _int32(timeout * 1000),
        "grpc.max_connection_idle_ms": KEEP_ALIVE * 1000,
    }
    server = grpc.aio.server(handlers=[front.handler()], options=list(options.items()))
    target = f"{bracketed(address)}:{settings.grpc_port}"
    try:
        if certificate := http.certificate:
            credentials = grpc.ssl_server_credentials([(certificate.key, certificate.chain)])
            gateway.site.cards.grpc_port = server.add_secure_port(target, credentials)
        else:
            gateway.site.cards.grpc_port = server.add_insecure_port(target)
    except RuntimeError:
        raise _taken(address, settings.grpc_port) from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(GRACE)


def check_unused(listener: socket.socket, port: int | None) -> None:
    """Before workers share the port, which they would as readily do with another gateway's."""
    address = listener.getsockname()[0]
    try:
        socket.create_server((address, port or 0), family=listener.family).close()
    except OSError:
        raise _taken(address, port) from None


def _taken(address: str, port: int | None) -> UsageError:
    return UsageError(f"Cannot listen on {address} port {port}. Set another server.grpcPort.")


def _int32(number: float) -> int:
    return int(min(number, 2**31 - 1))
