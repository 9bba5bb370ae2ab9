"""The gateway as an ASGI app: guard ─► open routes ─► gate ─► the routes of an account, or else the lobby."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

import anya2a
from anya2a._accounts.accounts import RECHECK_SECONDS, Accounts, Gate, Verifier
from anya2a._accounts.quotas import Callers
from anya2a._config.files import Config
from anya2a._config.server import Server
from anya2a._fronts.a2a.cards import Cards
from anya2a._fronts.a2a.http import A2AFront
from anya2a._fronts.api.agents import agents_response
from anya2a._fronts.api.personas import PersonasFront
from anya2a._fronts.chat.completions import ChatFront
from anya2a._fronts.site import Site
from anya2a._http.addresses import AddressRules
from anya2a._http.guard import Guard
from anya2a._http.responses import Endpoint, check_length, json_response, problem
from anya2a._hub.agents.directory import Catalog, Directory, Stage
from anya2a._hub.agents.hosted import Hosted
from anya2a._hub.delivery import LOOK_SECONDS, Courier
from anya2a._hub.hub import Housekeeping, Hub, LazyHub, open_hub
from anya2a._hub.repeating import repeat
from anya2a._model import origin
from anya2a._model.access import LOCAL, Access
from anya2a._model.errors import Error, StorageError, UsageError
from anya2a._model.interfaces import Agent
from anya2a._monitor import metrics
from anya2a._monitor.monitor import Monitor
from anya2a._store.drivers.connector import Location
from anya2a._wiring.agents import project_of
from anya2a._wiring.checks import default_agent
from anya2a._wiring.doctor import Console
from anya2a._wiring.personas import troupe_of

if TYPE_CHECKING:
    from anya2a._fronts.mcp.http import HttpBridges
    from anya2a._wire.cards.signatures import Key

#: Each account's limits, where the config sets none.
_REQUESTS_PER_SECOND = 50
_STREAMS = _TASKS = 100
#: RFC 7518 asks for a secret as long as the hash.
_SHORTEST_SECRET = 32
#: Seconds for a request that found an agent just before a reload to begin its turn.
_RETIRE_AFTER = 2
#: Seconds that `/readyz` waits for the log, which would itself wait out an outage. Kubernetes gives a probe 1.
_READY_WAIT = 0.9


class Gateway:
    """An ASGI app. Its lifespan opens and closes the log; where it is mounted and gets none, so does `async with`."""

    def __init__(
        self,
        agents: Iterable[Hosted | Catalog],
        config: Config,
        db: Location,
        access: Mapping[str, Access] = {},
        *,
        whole: bool = False,
    ) -> None:
        """With `whole`, the agents are all of the config's."""
        self._project = project_of(config) if whole and config.is_file else None
        settings = config.document.server
        limits, signs_in = settings.limits, settings.auth.on
        self._agents = list(agents)
        self._access = access
        self._config = config
        self._db = db
        self._lazy = LazyHub(self._running_hub)
        self._mcp: HttpBridges | None = None
        self._leaving = False
        #: No other worker or replica answers at this address.
        self._alone = isinstance(db, Path)
        self._retiring: set[asyncio.Task[None]] = set()
        self._site = Site(
            hub=self._lazy.open,
            default=default_agent(settings, self._agents),
            heartbeat=settings.heartbeat,
            max_body=limits.body,
            max_depth=limits.nesting,
            max_personas=limits.personas,
            webhook_rules=AddressRules(settings.webhook_hosts),
            models=list(config.document.models),
            auth=signs_in,
        )
        callers = Callers(
            limits.requests_per_second or (_REQUESTS_PER_SECOND if signs_in else None),
            limits.streams or (_STREAMS if signs_in else None),
        )
        self._most_running = limits.tasks or (_TASKS if signs_in else None)
        self._accounts = Accounts(self._lazy.open, callers, settings.auth.api_keys, _verifier(config))
        self._cards = Cards(signs_in, _signing_key(config))
        self._a2a = A2AFront(self._site, self._cards)
        console = Console(self._site)
        #: These need no account, and tell nothing about any.
        self._open_routes = [Route("/healthz", self._healthz), Route("/readyz", self._readyz), *console.open_routes]
        self._account_routes = [
            Route("/api/agents", self._list_agents),
            Route("/metrics", Endpoint(self._metrics)),
            Route("/mcp", Endpoint(self._serve_mcp)),
            *PersonasFront(self._site).routes,
            *ChatFront(self._site).routes,
            *console.account_routes,
        ]
        self._monitor = Monitor(self._build(settings), self._load)
        self._lifespan = Router(lifespan=lambda _: self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = scope["type"]
        app = self._monitor.request if kind == "http" else self._lifespan if kind == "lifespan" else WebSocketClose()
        await app(scope, receive, send)

    async def __aenter__(self) -> None:
        await self._lazy.open()

    async def __aexit__(self, *exc: object) -> None:
        await self._drain(self._config.document.server.drain)
        await self._lazy.aclose()

    def _build(self, settings: Server) -> ASGIApp:
        a2a = self._a2a
        app = _routed(self._open_routes, Gate(_routed(self._account_routes, a2a), a2a.lobby, self._accounts))
        if origins := settings.origins():
            app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["*"])
        return Guard(
            app,
            public_url=settings.public_url,
            allowed_hosts=settings.allowed_hosts,
            allowed_origins=settings.allowed_origins,
            trusted_proxies=settings.trusted_proxies,
        )

    @asynccontextmanager
    async def _running_hub(self) -> AsyncIterator[Hub]:
        directory = Directory(self._agents, self._access, troupe_of(self._config))
        settings = self._config.document.server
        opening = open_hub(
            self._db,
            directory,
            recover=True,
            housekeeping=Housekeeping(settings.retention_seconds(), self._project),
            flush=settings.durability == "power",
            most_running=self._most_running,
            supervise=partial(self._monitor.turn, directory),
        )
        async with opening as hub, aclosing(Courier(hub.log, self._site.webhook_rules)) as courier:
            chores = [repeat(LOOK_SECONDS, courier.look), repeat(RECHECK_SECONDS, self._accounts.recheck)]
            try:
                with suppress(StorageError, TimeoutError):  # The log has said why. Its tasks can still be read.
                    await asyncio.wait_for(hub.scheduler.lease.prove_writable(), _READY_WAIT)
                with origin.serving_others(with_accounts=settings.auth.on):
                    yield hub
            finally:
                for chore in chores:
                    chore.cancel()
                await hub.scheduler.drain()  # Which ends the turns that retired agents are waiting for.
                await asyncio.gather(*self._retiring, return_exceptions=True)

    async def _reload(
        self, agents: list[Hosted | Catalog], config: Config, access: Mapping[str, Access], *, same_models: bool
    ) -> None:
        """Serve other agents and models. Running turns keep the agents that they have."""
        hub = await self._lazy.open()
        self._agents, self._config, self._access = agents, config, access
        self._site.default = default_agent(config.document.server, agents)
        self._site.models = list(config.document.models)
        for provider, old in hub.agents.replace(agents, access, hub.agents.stage if same_models else troupe_of(config)):
            retiring = asyncio.create_task(_retire(hub, provider, old), name="anya2a-retire")
            self._retiring.add(retiring)
            retiring.add_done_callback(self._retiring.discard)

    def _load(self) -> tuple[int, int]:
        """Running turns, and open streams."""
        return len(self._lazy.hub.scheduler.runs) if self._lazy.hub else 0, self._accounts.callers.streams

    async def _metrics(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply: ASGIApp = self._a2a  # Which is what answers for a route that does not exist.
        if scope["principal"].id == LOCAL and scope["method"] in ("GET", "HEAD"):
            reply = Response(metrics.exposition(await self._monitor.scrape()), media_type=metrics.CONTENT_TYPE)
        await reply(scope, receive, send)

    async def _serve_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        check_length(scope, self._site.max_body)
        if self._mcp is None:
            # In a thread, since the import takes a second that every other caller would wait through.
            await asyncio.to_thread(import_module, "anya2a._fronts.mcp.http")
            from anya2a._fronts.mcp import bridge, call, http

            limits = call.Limits(**asdict(self._config.document.mcp))
            self._mcp = self._mcp or http.HttpBridges(
                partial(bridge.Bridge, self._lazy.open, limits, anya2a.__version__),
                self._site.max_body,
                sessions=self._alone,
            )
        await self._mcp(scope, receive, send)

    async def _drain(self, seconds: float) -> None:
        """End the streams, which a server would otherwise wait for before it ends the lifespan."""
        if self._lazy.hub:
            await self._lazy.hub.scheduler.drain(seconds)
        if self._mcp:
            mcp, self._mcp = self._mcp, None
            await mcp.aclose()

    async def _list_agents(self, request: Request) -> Response:
        return await agents_response(await self._site.view(request.scope), request.scope["base_url"])

    async def _healthz(self, request: Request) -> Response:
        return json_response({"status": "ok"})

    async def _readyz(self, request: Request) -> Response:
        try:
            hub = await self._lazy.open()
            async with asyncio.timeout(_READY_WAIT):
                await hub.scheduler.lease.prove_writable()
        except TimeoutError:
            return problem(503, "The gateway's task log does not answer.")
        except Error as error:
            return problem(503, error.plain)
        leaving = self._leaving or hub.scheduler.closing
        return problem(503, "The gateway is shutting down.") if leaving else json_response({"status": "ready"})


async def _retire(hub: Hub, provider: str, old: Agent | Stage) -> None:
    await asyncio.sleep(_RETIRE_AFTER)
    if turns := hub.scheduler.turns_of(provider):
        await asyncio.wait(turns)
    await old.close()


def _routed(routes: Sequence[Route], otherwise: ASGIApp) -> ASGIApp:
    """Most requests are A2A calls, which match no route, so one comparison sends them on."""
    router = Router(routes, redirect_slashes=False, default=otherwise)
    starts = tuple(route.path.partition("{")[0] for route in routes)

    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        ours = scope["path"].startswith(starts, len(scope.get("root_path", "")))
        return (router if ours else otherwise)(scope, receive, send)

    return app


def _signing_key(config: Config) -> "Key | None":
    if (signing := config.document.server.signing) is None:
        return None
    from anya2a._wiring.keys import signing_key

    return signing_key(signing.key, signing.key_id, config.folder)


def _verifier(config: Config) -> Verifier | None:
    if (settings := config.document.server.auth.jwt) is None:
        return None
    from anya2a._accounts.tokens import Tokens

    secret = config.env.variables().get(settings.secret_env_var, "") if settings.secret_env_var else None
    if secret is not None and len(secret.encode()) < _SHORTEST_SECRET:
        raise UsageError(
            f"server.auth.jwt: set {settings.secret_env_var} to a secret of {_SHORTEST_SECRET} bytes or more."
        )
    return Tokens(settings.audience, settings.issuer, secret, settings.jwks_url, settings.allow_anonymous)
