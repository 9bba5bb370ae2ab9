"""A2A callers over HTTP: every dialect, for every agent of a hub.

They are served at `BASE/...`, where BASE is `/api/a2a/{id}`, or the root for the default agent.
"""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp

from anya2a._fronts.a2a.cards import agent_base
from anya2a._fronts.a2a.dispatch import Outcome, dispatch
from anya2a._fronts.site import Caller
from anya2a._http.request import Request
from anya2a._http.responses import STATUSES, EventStream, WrongMethod, for_caller, headers_for, json_response
from anya2a._model.errors import AgentError, Code, Declined
from anya2a._model.task import ArtifactUpdate, StreamEvent
from anya2a._wire.bindings.binding import Exchange
from anya2a._wire.bindings.jsonrpc import RpcExchange
from anya2a._wire.bindings.rest import RestExchange
from anya2a._wire.call import HttpReply, Op
from anya2a._wire.cards.writer import OLD_EXTENDED_CARD, WELL_KNOWN

_ROUTE = re.compile(r"(?:/api/a2a/([^/]+))?(?:/(1\.0|0\.3|0\.1)(?=/|$))?(.*)", re.DOTALL)
_RPC_PATHS = ("", "/jsonrpc", "/rpc")
_CARD_PATHS = (*WELL_KNOWN, *_RPC_PATHS)
#: Frames that share one write, which bounds what is held while a reader catches up.
_FRAMES_AT_ONCE = 256
_NO_AGENT = "There is no agent at this address. /api/agents lists them; keep the closing slash of an agent's URL."
_OPENAI_PATHS = ("/chat/completions", "/models")
_NO_V1 = "There is no such route. An OpenAI client's base URL is the gateway's address and /v1; its model is an agent."


async def public_card(request: Request, caller: Caller) -> Response:
    """All that a caller with no account gets."""
    name, pinned, path = _route(request)
    if name == ".well-known":  # The JavaScript SDK has dropped the agent's id.
        raise Declined("missing", _NO_AGENT)
    found = caller.view.find_public(name or caller.site.default or "")
    if request.method not in ("GET", "HEAD") or path not in _CARD_PATHS or len(found) != 1:
        raise await caller.turned_away()
    base = _base(request, found[0], name, pinned)
    return await caller.site.cards.response(request, caller.view, found[0], base, pinned)


async def serve_a2a(request: Request, caller: Caller) -> ASGIApp:
    view, verb, (name, pinned, path) = caller.view, request.method, _route(request)
    wanted, reads = name or caller.site.default or "", verb in ("GET", "HEAD")
    public = view.find_public(wanted) if reads and path in _CARD_PATHS else []
    found = await view.find(wanted, quietly=bool(public)) or public
    if path.endswith(_OPENAI_PATHS) and not path.startswith("/rest/"):
        raise Declined("missing", _NO_V1)
    if len(found) != 1:
        raise Declined("missing", _NO_AGENT)
    agent_id, base = found[0], _base(request, found[0], name, pinned)
    if reads and path in _CARD_PATHS:
        return await caller.site.cards.response(request, view, agent_id, base, pinned)
    if reads and path.endswith(OLD_EXTENDED_CARD):  # Clients ask from the base URL, and from the endpoint.
        return json_response(await caller.site.cards.extended(view, agent_id, base, pinned))
    exchange = _exchange(request, path, pinned)
    exchange.max_depth = request.max_depth
    try:
        call = exchange.read(await request.body())
        after = _last_event_id(exchange) if call.op is Op.SUBSCRIBE else None
        outcome = await dispatch(caller, agent_id, base, exchange, call, after)
        if outcome.updates:
            return EventStream(_frames(exchange, outcome, outcome.updates), caller.site.heartbeat, outcome.headers)
        return _response(exchange.reply(outcome.document), outcome.headers)
    except Declined as error:
        code = Code.INVALID_REQUEST if error.reason == "too large" else Code.INTERNAL_ERROR
        reply = exchange.declined(AgentError(error.plain, code=code), STATUSES[error.reason])
        return _response(reply, headers_for(error))
    except ClientDisconnect:
        raise
    except Exception as error:
        return _response(exchange.refusal(for_caller(error)))


def _route(request: Request) -> tuple[str | None, str | None, str]:
    """The agent's name, the version that the route is pinned to, and the rest of the path."""
    route = _ROUTE.fullmatch(request.path.rstrip("/"))
    assert route
    return route[1], route[2], route[3]


def _base(request: Request, agent_id: str, name: str | None, pinned: str | None) -> str:
    base = agent_base(request.base_url, agent_id) if name else f"{request.base_url}/"
    return f"{base}{pinned or ''}".rstrip("/")


def _exchange(request: Request, path: str, pinned: str | None) -> Exchange:
    if path.startswith("/rest/") or path == "/v1/card":  # The 0.3 kit asks for that one beside the public card.
        return RestExchange(request.method, path.removeprefix("/rest"), request.headers, request.query, pinned)
    if path in _RPC_PATHS and request.method == "POST":
        return RpcExchange(request.headers, request.query, pinned)
    if path in _CARD_PATHS:
        raise WrongMethod("GET" if path in WELL_KNOWN else "GET, POST")
    raise Declined("missing", "There is no such route. An agent's card names its endpoints.")


async def _frames(exchange: Exchange, outcome: Outcome, updates: AsyncGenerator[StreamEvent]) -> AsyncGenerator[bytes]:
    call, tasks = outcome.call, outcome.tasks
    frames: list[bytes] = []
    async with aclosing(updates):
        try:
            if outcome.opening:
                yield exchange.frames(call, outcome.opening.pop())
            async for event in updates:
                frames.append(exchange.frames(call, event))
                if type(event) is ArtifactUpdate and event.cursor < tasks.in_hand and len(frames) < _FRAMES_AT_ONCE:
                    continue
                if joined := b"".join(frames):
                    frames.clear()
                    yield joined
                    del joined
        except Exception as error:
            yield b"".join(frames) + exchange.error_frame(for_caller(error))


def _last_event_id(exchange: Exchange) -> int | None:
    text = exchange.headers.get("last-event-id", "").strip()
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        raise AgentError("Invalid params: Last-Event-ID must be the id of an event.", code=Code.INVALID_PARAMS)
    return int(text) if text else None


def _response(reply: HttpReply, headers: dict[str, str] | None = None) -> Response:
    return Response(reply.body, reply.status, headers, reply.media_type)
