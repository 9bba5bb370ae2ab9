"""A2A callers: every dialect, for every agent of a hub."""

import logging
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from urllib.parse import parse_qsl

from msgspec.structs import replace
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from anya2a._fronts.cards import Cards, agent_base, own_card
from anya2a._fronts.replies import EventStream, TooLarge, problem, read_body
from anya2a._hub.hub import Closing, Hub
from anya2a._hub.tasks import HubTasks
from anya2a._model.errors import AgentError, Code, Error
from anya2a._model.fold import trim_history
from anya2a._model.limits import MAX_REQUEST, MIB
from anya2a._model.task import SETTLED, TERMINAL, Query, StreamEvent, Task
from anya2a._wire.binding import Exchange
from anya2a._wire.call import Call, HttpReply, Op, Result
from anya2a._wire.card_writer import WELL_KNOWN
from anya2a._wire.jsonrpc import RpcExchange
from anya2a._wire.rest import RestExchange

logger = logging.getLogger("anya2a")

_ROUTE = re.compile(r"(?:/api/a2a/([^/]+))?(?:/(1\.0|0\.3|0\.1)(?=/|$))?(.*)", re.DOTALL)
_RPC_PATHS = ("", "/jsonrpc", "/rpc")
_NO_AGENT = "There is no agent at this address. /api/agents lists them; keep the closing slash of an agent's URL."


class A2AFront:
    """Serves `BASE/...`, where BASE is `/api/a2a/{id}`, or the root for the default agent."""

    def __init__(self, hub: Callable[[], Awaitable[Hub]], default: str | None, heartbeat: float) -> None:
        self._hub = hub
        self._default = default
        self._heartbeat = heartbeat
        self._cards = Cards()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await WebSocketClose()(scope, receive, send)
            return
        try:
            response = await self._respond(scope, receive)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def _respond(self, scope: Scope, receive: Receive) -> ASGIApp:
        hub, verb, headers = await self._hub(), scope["method"], scope["headers_by_name"]
        route = _ROUTE.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")).rstrip("/"))
        name, pinned, path = route.groups() if route else (None, None, "")
        found = await hub.agents.find(name or self._default or "")
        if len(found) != 1:
            return problem(404, _NO_AGENT)
        agent_id = found[0]
        if verb in ("GET", "HEAD") and (path in WELL_KNOWN or path in _RPC_PATHS):
            base = agent_base(scope["base_url"], agent_id) if name else f"{scope['base_url']}/"
            base = f"{base}{pinned or ''}".rstrip("/")
            return await self._cards.response(hub, agent_id, base, pinned, headers.get("if-none-match", ""))
        query = dict(parse_qsl(scope["query_string"].decode("latin-1"))) if scope["query_string"] else {}
        if path.startswith("/rest/"):
            exchange: Exchange = RestExchange(verb, path.removeprefix("/rest"), headers, query, pinned)
        elif path in _RPC_PATHS and verb == "POST":
            exchange = RpcExchange(headers, query, pinned)
        elif path in _RPC_PATHS or path in WELL_KNOWN:
            allowed = "GET" if path in WELL_KNOWN else "GET, POST"
            return problem(405, f"This route takes only {allowed}.", {"Allow": allowed})
        else:
            return problem(404, "There is no such route. An agent's card names its endpoints.")
        try:
            call = exchange.read(await read_body(scope, receive, MAX_REQUEST))
            return await self._serve(hub, agent_id, exchange, call)
        except TooLarge:
            error = AgentError(f"The request is over the limit of {MAX_REQUEST // MIB} MiB.", code=Code.INVALID_REQUEST)
            return _response(replace(exchange.error(error), status=413))
        except Closing as error:
            return _response(replace(exchange.error(error), status=503), {"Retry-After": "1"})
        except ClientDisconnect:
            raise
        except Exception as error:
            return _response(exchange.refusal(_for_caller(error)))

    async def _serve(self, hub: Hub, agent_id: str, exchange: Exchange, call: Call) -> ASGIApp:
        tasks = HubTasks(hub, agent_id, outside=True)
        headers = None
        if call.send and call.send.extensions and (card := await own_card(hub, agent_id)):
            headers = exchange.activated([each.uri for each in card.extensions if each.uri in call.send.extensions])
        if call.streams:
            return EventStream(await _open_stream(tasks, exchange, call), self._heartbeat, headers or {})
        result = await _answer(tasks, call)
        if isinstance(result, Task):
            call = exchange.concerns(call, result)
            result = trim_history(result, call.history)
        return _response(exchange.reply(call, result), headers)


async def _answer(tasks: HubTasks, call: Call) -> Result:
    if call.send is not None:
        return await tasks.send(call.send)
    match call.op:
        case Op.GET:
            return await tasks.get(call.task_id)
        case Op.CANCEL:
            return await tasks.cancel(call.task_id)
        case Op.LIST:
            page = await tasks.list(call.query or Query())
            return replace(page, tasks=tuple(trim_history(task, call.history) for task in page.tasks))
        case Op.PUSH:
            raise AgentError("Push notifications are not supported.", code=Code.PUSH_NOTIFICATION_NOT_SUPPORTED)
    raise AgentError("This agent has no extended card.", code=Code.UNSUPPORTED_OPERATION)


async def _open_stream(tasks: HubTasks, exchange: Exchange, call: Call) -> AsyncGenerator[bytes]:
    """Take the opening task first, so that a call which is refused gets a plain reply."""
    after = None
    if call.send is not None:
        events = tasks.stream(call.send)
    else:
        after = _last_event_id(exchange)
        events = tasks.watch(call.task_id, after=after, until=SETTLED if exchange.codec.marks_final else TERMINAL)
    task = await anext(events)
    assert isinstance(task, Task)
    call = exchange.concerns(call, task)
    if call.send is None and task.status.state in TERMINAL:
        await events.aclose()
        message = f"The task has already ended as {task.status.state}. Get it instead."
        raise AgentError(message, code=Code.UNSUPPORTED_OPERATION, task_id=task.id)
    if after is not None:
        exchange.codec.follows(task)
    opening = b"" if after is not None else exchange.frames(call, trim_history(task, call.history))
    return _frames(exchange, call, opening, events)


async def _frames(
    exchange: Exchange, call: Call, opening: bytes, events: AsyncGenerator[StreamEvent]
) -> AsyncGenerator[bytes]:
    async with aclosing(events):
        if opening:
            yield opening
        try:
            async for event in events:
                if frames := exchange.frames(call, event):
                    yield frames
        except Exception as error:
            yield exchange.error_frame(_for_caller(error))


def _last_event_id(exchange: Exchange) -> int | None:
    text = exchange.headers.get("last-event-id", "").strip()
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        raise AgentError("Invalid params: Last-Event-ID must be the id of an event.", code=Code.INVALID_PARAMS)
    return int(text) if text else None


def _for_caller(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    logger.error("A request failed", exc_info=error)
    return AgentError("The gateway failed. The details are in its log.")


def _response(reply: HttpReply, headers: dict[str, str] | None = None) -> Response:
    return Response(reply.body, reply.status, headers, reply.media_type)
