"""The gateway: a hub, its fronts and its accounts, put together as an ASGI app."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.responses import Response
from starlette.routing import Router as StarletteRouter
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from anya2a._accounts.accounts import RECHECK_SECONDS, Accounts
from anya2a._backends.frameworks.kinds import FrameworkAgent
from anya2a._config.files import Config, ConfigSource
from anya2a._fronts.a2a.cards import Cards
from anya2a._fronts.a2a.http import serve_a2a
from anya2a._fronts.api import personas, tasks
from anya2a._fronts.api.agents import list_agents
from anya2a._fronts.app import App
from anya2a._fronts.chat import completions
from anya2a._fronts.console import api as console
from anya2a._fronts.console import pages
from anya2a._fronts.site import Caller, Handler, OpenHandler, Site
from anya2a._http.addresses import AddressRules
from anya2a._http.guard import Guard
from anya2a._http.request import Request
from anya2a._http.responses import json_response
from anya2a._http.routes import Route
from anya2a._hub.delivery import WebhookDelivery
from anya2a._hub.hub import Hub
from anya2a._hub.old_tasks import OldTasks
from anya2a._hub.scheduler import Options
from anya2a._model import ids, origin, persona
from anya2a._model.access import LOCAL
from anya2a._model.errors import Declined, StorageError
from anya2a._model.hosts import WILDCARD_HOSTS
from anya2a._model.stored import Key as ApiKey
from anya2a._model.task import StreamEvent
from anya2a._model.webhook import Webhook
from anya2a._monitor.metrics import CONTENT_TYPE, Metrics
from anya2a._monitor.monitor import Monitor
from anya2a._wiring.agents import function_source, project_of
from anya2a._wiring.backends import load_config
from anya2a._wiring.doctor import Reports
from anya2a._wiring.hub import LazyHub, database_path, open_hub, persona_sources
from anya2a._wiring.limits import quotas_of, task_limits_of
from anya2a._wiring.log_digest import log_digest
from anya2a._wiring.replica_health import ReplicaHealth
from anya2a._wiring.served import Flags, Served
from anya2a._wiring.sign_in import metadata_of, verifier_of

if TYPE_CHECKING:
    from anya2a._fronts.mcp.http import HttpBridges
    from anya2a._http.outbound import Poster
    from anya2a._wire.cards.signatures import Key

#: Seconds that `/readyz` waits for the log, which would itself wait out an outage. Kubernetes gives a probe 1.
_READY_WAIT = 0.9


def create_app(
    agents: Mapping[str, str | Callable[..., object] | FrameworkAgent] | None = None,
    *,
    config: ConfigSource = None,
    db: str | os.PathLike[str] | None = None,
    insecure: bool = False,
) -> "Gateway":
    """The gateway as an ASGI app.

    `agents` maps names to functions, or to anything that `anya2a serve` takes. Without it, the config's
    providers are served. `config` is a path or a dict, and is looked for as the CLI does when it is not given.
    """
    origin.mark_as_program()
    named = None if agents is None else [f"{name}={what}" for name, what in agents.items() if isinstance(what, str)]
    functions = [function_source(name, what) for name, what in (agents or {}).items() if not isinstance(what, str)]
    return Gateway(Served(Flags(what=named, insecure=insecure, db=db), load_config(config), functions=functions))


class Gateway:
    """An ASGI app. Its lifespan opens and closes the log; where it is mounted and gets none, so does `async with`."""

    def __init__(self, served: Served, worker: int | None = None) -> None:
        config, bind = served.config, served.flags.bind
        self.served = served
        self.settings = settings = config.document.server
        self.lazy = LazyHub(self._running_hub)
        #: It has been told to stop, and is not ready, though it may serve on for a while.
        self.leaving = False
        self._db = database_path(served.flags.db, config.env.variables())
        self._worker = worker
        self._mcp: HttpBridges | None = None
        self._poster: Poster | None = None
        limits, signs_in = settings.limits, settings.auth.on
        self.site = Site(
            view=self.lazy.view,
            accounts=Accounts(
                quotas_of(settings), self._find_key if settings.auth.api_keys else None, verifier_of(config)
            ),
            default=served.default,
            heartbeat=settings.heartbeat,
            max_personas=limits.personas,
            webhook_rules=AddressRules(settings.webhook_hosts),
            models=list(served.models),
            cards=Cards(signs_in, _signing_key(config)),
            doctor=Reports(self.lazy, discreet=signs_in).of,
            replicas=ReplicaHealth(self.lazy).of_all,
            insecure=served.flags.insecure,
        )
        guard = Guard(
            public_url=settings.public_url,
            allowed_hosts=[*settings.allowed_hosts, *([bind] if bind and bind not in WILDCARD_HOSTS else [])],
            allowed_origins=settings.allowed_origins,
            trusted_proxies=settings.trusted_proxies,
            max_body=limits.body,
            max_depth=limits.nesting,
        )
        metadata = metadata_of(settings.auth)
        open_routes: list[Route[OpenHandler]] = [
            Route("/healthz", _healthz),
            Route("/readyz", self._readyz),
            *pages.ROUTES,
            *metadata.routes,
        ]
        account_routes: list[Route[Handler]] = [
            Route("/api/agents", list_agents),
            Route("/metrics", self._scrape, ()),
            Route("/mcp", self._serve_mcp, ()),
            *personas.ROUTES,
            *tasks.ROUTES,
            *completions.ROUTES,
            *console.ROUTES,
        ]
        self.app = App(self.site, guard, open_routes, account_routes, metadata.challenge)
        self._metrics = Metrics(worker)
        self.count_request = self._metrics.request
        self._monitor = Monitor(self.app, self._metrics, self._label)
        self._lifespan = StarletteRouter(lifespan=lambda _: self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = scope["type"]
        app = self._monitor.request if kind == "http" else self._lifespan if kind == "lifespan" else WebSocketClose()
        await app(scope, receive, send)

    async def __aenter__(self) -> None:
        await self.lazy.open()

    async def __aexit__(self, *exc: object) -> None:
        await self.drain(self.settings.drain)
        await self.lazy.aclose()

    @property
    def running_turns(self) -> int:
        return len(self.lazy.hub.scheduler.runs) if self.lazy.hub else 0

    async def reload(self, served: Served) -> None:
        """Serve other agents and models. Running turns keep the agents that they have."""
        hub, before = await self.lazy.open(), self.served
        self.served, self.site.default, self.site.models = served, served.default, list(served.models)
        kept = served.models == before.models and hub.agents.sources.get(persona.PROVIDER)
        hub.serve([*served.sources, *([kept] if kept else persona_sources(served.config, hub.log))])

    async def drain(self, seconds: float) -> None:
        """End the streams, which a server would otherwise wait for before it ends the lifespan."""
        if self.lazy.hub:
            await self.lazy.hub.scheduler.drain(seconds)
        if self._mcp:
            mcp, self._mcp = self._mcp, None
            await mcp.aclose()

    @asynccontextmanager
    async def _running_hub(self) -> AsyncIterator[Hub]:
        settings, config = self.settings, self.served.config
        operators, limits = frozenset(settings.auth.operators), task_limits_of(settings)
        options = Options(recover=True, limits=limits, operators=operators, supervise=self._monitor.turn)
        project = project_of(config) if self.served.flags.what is None and config.is_file else None
        try:
            flush, others = settings.durability == "power", lambda: self.served.config
            async with open_hub(self._db, self.served.sources, options, config, flush, others=others) as hub:
                self.site.cards.log_digest = log_digest(self._db)
                OldTasks(hub, project, settings.retention_seconds(), settings.auth.audit_seconds()).start()
                WebhookDelivery(hub, self._post).start()
                hub.background.repeat(RECHECK_SECONDS, self.site.accounts.recheck, "tokens")
                if self._worker is not None:  # Another worker may be the one that is scraped.
                    hub.background.repeat(1, self._set_gauges, "gauges")
                with suppress(StorageError, TimeoutError):  # The log has said why. Its tasks can still be read.
                    await asyncio.wait_for(hub.scheduler.lease.prove_writable(), _READY_WAIT)
                with origin.serving_others(with_accounts=settings.auth.on):
                    yield hub
        finally:
            if poster := self._poster:
                self._poster = None
                await poster.aclose()

    async def _find_key(self, key: str) -> tuple[ApiKey | None, int]:
        log = (await self.lazy.open()).log
        return await log.keys.find(key), log.now()

    async def _post(self, webhook: Webhook, event: StreamEvent) -> str | None:
        from anya2a._http.outbound import Poster  # aiohttp takes a fifth of a second to import.

        self._poster = self._poster or Poster(self.site.webhook_rules)
        return await self._poster.post(webhook, event)

    def _label(self, agent_id: str) -> str:
        """Callers can add ids without end, as by making personas. Those count under their provider's name."""
        provider, _, own_id = agent_id.partition("/")
        is_listed = own_id != ids.DEFAULT and any(agent_id in each.listed for each in self.served.sources)
        return agent_id if is_listed else provider

    async def _set_gauges(self) -> None:
        self._metrics.running.set(self.running_turns)
        self._metrics.streams.set(self.site.accounts.quotas.streams)

    async def _scrape(self, request: Request, caller: Caller) -> ASGIApp:
        may_scrape = caller.view.principal.id == LOCAL or caller.view.is_operator
        if not may_scrape or request.method not in ("GET", "HEAD"):
            return await serve_a2a(request, caller)  # Which is what answers for a route that does not exist.
        await self._set_gauges()
        return Response(await asyncio.to_thread(self._metrics.exposition), media_type=CONTENT_TYPE)

    async def _serve_mcp(self, request: Request, caller: Caller) -> ASGIApp:
        request.check_length()
        if self._mcp is None:
            # In a thread, since the import takes a second that every other caller would wait through.
            http = await asyncio.to_thread(import_module, "anya2a._fronts.mcp.http")
            alone = isinstance(self._db, Path) and self._worker is None
            self._mcp = self._mcp or http.HttpBridges(self.site, self.served.config.document.mcp, sessions=alone)
        return self._mcp.handler(request, caller)

    async def _readyz(self, request: Request) -> Response:
        scheduler = (await self.lazy.open()).scheduler
        try:
            await asyncio.wait_for(scheduler.lease.prove_writable(), _READY_WAIT)
        except TimeoutError:
            raise Declined("down", "The gateway's task log does not answer.") from None
        if self.leaving or scheduler.closing:
            raise Declined("down", "The gateway is shutting down.")
        return json_response({"status": "ready"})


async def _healthz(request: Request) -> Response:
    return json_response({"status": "ok"})


def _signing_key(config: Config) -> "Key | None":
    if (signing := config.document.server.signing) is None:
        return None
    from anya2a._wiring.keys import signing_key

    return signing_key(signing.key, signing.key_id, config.folder)
