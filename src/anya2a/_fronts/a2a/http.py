"""A2A callers over HTTP: every dialect, for every agent of a hub."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import parse_qsl

from msgspec.structs import replace
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._accounts.accounts import sign_in_first
from anya2a._accounts.quotas import StreamCount, caller_of
from anya2a._fronts.a2a import dispatch as operations
from anya2a._fronts.a2a.cards import Cards, active_extensions, agent_base
from anya2a._fronts.site import Site
from anya2a._http.responses import EventStream, json_response, read_body
from anya2a._hub.tasks import HubTasks
from anya2a._hub.view import View
from anya2a._model.errors import AgentError, Code, Problem
from anya2a._model.fold import trim_history
from anya2a._model.task import ArtifactUpdate, StreamEvent, Task
from anya2a._wire.bindings.binding import Exchange
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.rest import RestExchange
from anya2a._wire.call import WEBHOOK_OPS, Call, HttpReply, Op
from anya2a._wire.cards.writer import OLD_EXTENDED_CARD, WELL_KNOWN

_ROUTE = re.compile(r"(?:/api/a2a/([^/]+))?(?:/(1\.0|0\.3|0\.1)(?=/|$))?(.*)", re.DOTALL)
_RPC_PATHS = ("", "/jsonrpc", "/rpc")
_CARD_PATHS = (*WELL_KNOWN, *_RPC_PATHS)
_FRAMES_AT_ONCE = 256
_NO_AGENT = "There is no agent at this address. /api/agents lists them; keep the closing slash of an agent's URL."
_OPENAI_PATHS = ("/chat/completions", "/models")
_NO_V1 = "There is no such route. An OpenAI client's base URL is the gateway's address and /v1; its model is an agent."


class A2AFront:
    """Serves `BASE/...`, where BASE is `/api/a2a/{id}`, or the root for the default agent."""

    def __init__(self, site: Site, cards: Cards) -> None:
        self._site = site
        self._cards = cards

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with caller_of(scope).stream(wanted=False) as count:
            response = await self._respond(scope, receive, count)
            await response(scope, receive, send)

    async def lobby(self, scope: Scope, receive: Receive, send: Send) -> None:
        """All that a caller with no account gets: the cards of public agents."""
        name, pinned, path = _route(scope)
        if name == ".well-known":  # The JavaScript SDK has dropped the agent's id.
            raise Problem(404, _NO_AGENT)
        view = await self._site.view(scope)
        reads_card = scope["method"] in ("GET", "HEAD") and path in _CARD_PATHS
        found = view.find_public(name or self._site.default or "") if reads_card else []
        if len(found) != 1:
            raise sign_in_first()
        response = await self._card(scope, view, found[0], name, pinned)
        await response(scope, receive, send)

    async def _respond(self, scope: Scope, receive: Receive, count: StreamCount) -> ASGIApp:
        view, verb, headers = await self._site.view(scope), scope["method"], scope["headers_by_name"]
        name, pinned, path = _route(scope)
        wanted, reads = name or self._site.default or "", verb in ("GET", "HEAD")
        found = await view.find(wanted)
        if reads and path in _CARD_PATHS:
            found = found or view.find_public(wanted)
        if len(found) != 1:
            raise Problem(404, _NO_V1 if path.endswith(_OPENAI_PATHS) else _NO_AGENT)
        agent_id = found[0]
        if reads and path in _CARD_PATHS:
            return await self._card(scope, view, agent_id, name, pinned)
        if reads and path.endswith(OLD_EXTENDED_CARD):  # Clients ask from the base URL, and from the endpoint.
            return json_response(
                await self._cards.extended(view, agent_id, _base(scope, agent_id, name, pinned), pinned)
            )
        query = dict(parse_qsl(scope["query_string"].decode("latin-1"))) if scope["query_string"] else {}
        if path.startswith("/rest/") or path == "/v1/card":  # The 0.3 kit asks for that one beside the public card.
            exchange: Exchange = RestExchange(verb, path.removeprefix("/rest"), headers, query, pinned)
        elif path in _RPC_PATHS and verb == "POST":
            exchange = RpcExchange(headers, query, pinned)
        elif path in _CARD_PATHS:
            allowed = "GET" if path in WELL_KNOWN else "GET, POST"
            raise Problem(405, f"This route takes only {allowed}.", {"Allow": allowed})
        elif path.endswith(_OPENAI_PATHS):
            raise Problem(404, _NO_V1)
        else:
            raise Problem(404, "There is no such route. An agent's card names its endpoints.")
        exchange.max_depth = self._site.max_depth
        try:
            call = exchange.read(await read_body(scope, receive, self._site.max_body))
            if call.op is Op.EXTENDED_CARD:
                base, version = _base(scope, agent_id, name, pinned), exchange.codec.version
                return _response(exchange.reply(await self._cards.extended(view, agent_id, base, version)))
            if call.streams:
                count.take()
            return await self._serve(view, agent_id, exchange, call)
        except Problem as error:
            code = Code.INVALID_REQUEST if error.status == 413 else Code.INTERNAL_ERROR
            reply = exchange.error(AgentError(error.plain, code=code))
            return _response(replace(reply, status=error.status), error.headers)
        except ClientDisconnect:
            raise
        except Exception as error:
            return _response(exchange.refusal(operations.for_caller(error)))

    async def _card(self, scope: Scope, view: View, agent_id: str, name: str | None, pinned: str | None) -> Response:
        etags = scope["headers_by_name"].get("if-none-match", "")
        return await self._cards.response(view, agent_id, _base(scope, agent_id, name, pinned), pinned, etags)

    async def _serve(self, view: View, agent_id: str, exchange: Exchange, call: Call) -> ASGIApp:
        tasks, headers = view.tasks(agent_id, outside=True), None
        operations.check_webhook(call, self._site.webhook_rules)
        if call.op in WEBHOOK_OPS:
            return _response(exchange.reply(await operations.manage_webhook(tasks, call, exchange.codec)))
        if call.send and call.send.extensions:
            headers = exchange.activated(await active_extensions(view, agent_id, call.send.extensions))
        if call.streams:
            return EventStream(await _open_stream(tasks, exchange, call), self._site.heartbeat, headers or {})
        result = await operations.answer(tasks, call)
        if isinstance(result, Task):
            call = exchange.concerns(call, result)
            result = trim_history(result, call.history)
        return _response(exchange.reply(exchange.codec.write_result(call, result)), headers)


def _route(scope: Scope) -> tuple[str | None, str | None, str]:
    """The agent's name, the version that the route is pinned to, and the rest of the path."""
    route = _ROUTE.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/"))
    assert route
    return route[1], route[2], route[3]


def _base(scope: Scope, agent_id: str, name: str | None, pinned: str | None) -> str:
    base = agent_base(scope["base_url"], agent_id) if name else f"{scope['base_url']}/"
    return f"{base}{pinned or ''}".rstrip("/")


async def _open_stream(tasks: HubTasks, exchange: Exchange, call: Call) -> AsyncGenerator[bytes]:
    after = _last_event_id(exchange) if call.send is None else None
    task, events = await operations.open_stream(tasks, call, exchange.codec, after)
    call = exchange.concerns(call, task)
    if call.send is None:
        operations.check_unfinished(task)
    if after is not None:
        exchange.codec.follows(task)
    opening = b"" if after is not None else exchange.frames(call, trim_history(task, call.history))
    return _frames(tasks, exchange, call, opening, events)


async def _frames(
    tasks: HubTasks, exchange: Exchange, call: Call, opening: bytes, events: AsyncGenerator[StreamEvent]
) -> AsyncGenerator[bytes]:
    async with aclosing(events):
        if opening:
            yield opening
            del opening  # A stream may stay open for days.
        frames: list[bytes] = []
        try:
            async for event in events:
                frames.append(exchange.frames(call, event))
                if type(event) is ArtifactUpdate and event.cursor < tasks.in_hand and len(frames) < _FRAMES_AT_ONCE:
                    continue
                if joined := b"".join(frames):
                    frames.clear()
                    yield joined
                    del joined
        except Exception as error:
            yield b"".join(frames) + exchange.error_frame(operations.for_caller(error))


def _last_event_id(exchange: Exchange) -> int | None:
    text = exchange.headers.get("last-event-id", "").strip()
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        raise AgentError("Invalid params: Last-Event-ID must be the id of an event.", code=Code.INVALID_PARAMS)
    return int(text) if text else None


def _response(reply: HttpReply, headers: dict[str, str] | None = None) -> Response:
    return Response(reply.body, reply.status, headers, reply.media_type)
