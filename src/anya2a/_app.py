"""The gateway as an ASGI app."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

import anya2a
from anya2a._config.agents import host, host_function
from anya2a._config.files import ConfigSource, database_path, load_config, no_config
from anya2a._config.schema import McpSettings, Server
from anya2a._config.words import provider_for
from anya2a._fronts.a2a import A2AFront
from anya2a._fronts.cards import agents_response
from anya2a._fronts.guard import Guard
from anya2a._fronts.replies import json_response, problem
from anya2a._hub.directory import Catalog
from anya2a._hub.hub import DRAIN_SECONDS
from anya2a._hub.run import Hosted
from anya2a._hub.upkeep import LazyHub
from anya2a._model import ids
from anya2a._model.errors import Error, UsageError
from anya2a._model.hosts import is_loopback

if TYPE_CHECKING:
    from anya2a._fronts.mcp.http import HttpBridge

logger = logging.getLogger("anya2a")


class _Endpoint:
    """Starlette takes a method for a request handler, and anything else for an ASGI app."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


class Gateway:
    """An ASGI app. Its lifespan opens and closes the log; where it is mounted and gets none, so does `async with`."""

    def __init__(
        self, agents: Iterable[Hosted | Catalog], settings: Server, db: Path, mcp: McpSettings | None = None
    ) -> None:
        self._agents = list(agents)
        self._settings = settings
        self._lazy = LazyHub(db, self._agents, recover=True, retention=settings.retention_seconds())
        self._open = self._lazy.open
        self._mcp_settings = mcp or McpSettings()
        self._mcp: HttpBridge | None = None
        agent_ids = [each.id for each in self._agents if isinstance(each, Hosted)]
        default = settings.default or (agent_ids[0] if len(agent_ids) == len(self._agents) == 1 else None)
        if default and len(agent_ids) == len(self._agents):  # Otherwise it may be one that a provider has yet to list.
            try:
                ids.resolve(default, agent_ids)
            except UsageError as error:
                raise UsageError(f"server.default: {error}") from None
        self._app = self._build(A2AFront(self._open, default, settings.heartbeat))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def __aenter__(self) -> None:
        await self._open()

    async def __aexit__(self, *exc: object) -> None:
        await self._drain(DRAIN_SECONDS)
        await self._lazy.aclose()

    def _build(self, a2a: A2AFront) -> ASGIApp:
        settings = self._settings
        routes = [
            Route("/api/agents", self._list_agents),
            Route("/mcp", _Endpoint(self._serve_mcp)),
            Route("/healthz", self._healthz),
            Route("/readyz", self._readyz),
        ]
        app: ASGIApp = Router(routes, redirect_slashes=False, default=a2a, lifespan=self._lifespan)
        if origins := [origin.lower().rstrip("/") for origin in settings.allowed_origins]:
            app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])
        return Guard(
            app,
            public_url=settings.public_url,
            allowed_hosts=settings.allowed_hosts,
            allowed_origins=settings.allowed_origins,
            trusted_proxies=settings.trusted_proxies,
        )

    async def _serve_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._mcp is None:
            # In a thread, since the import takes a second that every other caller would wait through.
            await asyncio.to_thread(import_module, "anya2a._fronts.mcp.http")
            from anya2a._fronts.mcp import bridge, call, http

            limits = call.Limits(**asdict(self._mcp_settings))
            self._mcp = self._mcp or http.HttpBridge(bridge.Bridge(self._open, limits, anya2a.__version__))
        await self._mcp(scope, receive, send)

    async def _close_mcp(self) -> None:
        if self._mcp:
            mcp, self._mcp = self._mcp, None
            await mcp.aclose()

    async def _drain(self, seconds: float) -> None:
        """End the streams, which a server would otherwise wait for before it ends the lifespan."""
        if self._lazy.hub:
            await self._lazy.hub.drain(seconds)
        await self._close_mcp()

    @asynccontextmanager
    async def _lifespan(self, app: object) -> AsyncIterator[None]:
        async with self:
            yield

    async def _agent_ids(self, patience: float) -> list[str]:
        agents = (await self._open()).agents
        with suppress(TimeoutError):
            await asyncio.wait_for(agents.refresh(), patience)
        return agents.ids()

    async def _list_agents(self, request: Request) -> Response:
        return await agents_response(await self._open(), await self._agent_ids(10), request.scope["base_url"])

    async def _healthz(self, request: Request) -> Response:
        return json_response({"status": "ok"})

    async def _readyz(self, request: Request) -> Response:
        try:
            hub = await self._open()
            await hub.log.task("")
        except Error as error:
            return problem(503, error.plain)
        return problem(503, "The gateway is shutting down.") if hub.closing else json_response({"status": "ready"})


def create_app(
    agents: Mapping[str, str | Callable[..., object]] | None = None,
    *,
    config: ConfigSource = None,
    db: str | os.PathLike[str] | None = None,
    insecure: bool = False,
) -> Gateway:
    """The gateway as an ASGI app.

    `agents` maps names to functions, or to anything that `anya2a serve` takes. Without it, the config's
    providers are served. `config` is a path or a dict, and is looked for as the CLI does when it is not given.
    """
    settings = load_config(config)
    if agents is None:
        hosted = [host(provider, settings) for provider in settings.document.providers]
    else:
        hosted = [
            host(provider_for(f"{name}={what}"), no_config()) if isinstance(what, str) else host_function(name, what)
            for name, what in agents.items()
        ]
    check_exposure(settings.document.server, None, insecure)
    check_agents(hosted, all_needed=agents is not None)
    return Gateway(hosted, settings.document.server, database_path(db), settings.document.mcp)


def check_exposure(settings: Server, bind: str | None, insecure: bool) -> None:
    """Refuse to let other machines in by accident, since callers are not authenticated."""
    if insecure:
        return
    if exposed := "server.publicUrl" if settings.public_url else bind and not is_loopback(bind) and f"--host {bind}":
        raise UsageError(
            f"{exposed} would let anyone who can reach the gateway use its agents, with no authentication."
            " If something in front of it checks callers, add --insecure (insecure=True in Python)."
        )


def check_agents(agents: list[Hosted | Catalog], *, all_needed: bool) -> None:
    """One provider that is set up wrongly does not stop the others, unless it was asked for by name."""
    if not agents:
        raise UsageError(
            "There is no agent to serve. Name one, as in `anya2a serve mymodule:agent`, or write agents.json."
        )
    if len({each.id if isinstance(each, Hosted) else each.name for each in agents}) < len(agents):
        raise UsageError("Two agents have the same name. Give each its own with NAME=WHAT.")
    errors = []
    for hosted in agents:
        try:
            if isinstance(hosted, Hosted):
                hosted.agent.prepare()
        except UsageError as error:
            errors.append(error)
    if errors and (all_needed or len(errors) == len(agents)):
        raise errors[0]
    for each in errors:
        logger.warning("%s", each)
