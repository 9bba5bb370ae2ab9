"""`/v1/models` and `/v1/chat/completions`."""

import base64
import re
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import ASGIApp

from anya2a._fronts.api.agents import agent_ids_within
from anya2a._fronts.chat.exchange import Exchange
from anya2a._fronts.chat.history import read_messages
from anya2a._fronts.chat.housekeeping import housekeeping_reply
from anya2a._fronts.site import Caller, Handler
from anya2a._http.request import Request
from anya2a._http.responses import EventStream, for_caller, json_response
from anya2a._http.routes import Route
from anya2a._hub.view import View
from anya2a._model import exact, ids
from anya2a._model.answer import NO_ANSWER
from anya2a._model.content import DataPart, FilePart, Part, data_as_text
from anya2a._model.errors import AgentError, Declined
from anya2a._model.idempotency import key_in
from anya2a._model.task import SETTLED
from anya2a._model.usage import Usage
from anya2a._wire.bindings import sse

#: Bytes of a file that go into an answer as a link. Chat apps send the whole history back with each message.
_MAX_INLINE = 1024 * 1024
#: With a request's `user`, they tell apart the people and chats that share an account.
_SENDER_HEADERS = ("x-openwebui-user-id", "x-openwebui-chat-id")
#: OpenAI's counts, each with the names that agents report it under: ours, OpenAI's and Google ADK's.
_COUNTS = {
    "prompt_tokens": ("input_tokens", "prompt_tokens", "promptTokenCount"),
    "completion_tokens": ("output_tokens", "completion_tokens", "candidatesTokenCount"),
}


async def _models(request: Request, caller: Caller) -> Response:
    return json_response({"object": "list", "data": [_as_model(each) for each in await agent_ids_within(caller.view)]})


async def _model(request: Request, caller: Caller) -> Response:
    return json_response(_as_model(await _find(caller.view, request.params["name"])))


async def _complete(request: Request, caller: Caller) -> ASGIApp:
    view, body = caller.view, await request.json()
    if type(body) is not dict or type(body.get("model")) is not str:
        raise Declined("invalid", "Send a JSON object with a model and messages.")
    if body.get("n") not in (None, 1):
        raise Declined("invalid", "n must be 1, since an agent gives one answer.")
    said, agent_id = read_messages(body.get("messages")), await _find(view, body["model"])
    headers, options, streams = request.headers, body.get("stream_options"), bool(body.get("stream"))
    sender = [body.get("user") or body.get("safety_identifier"), *map(headers.get, _SENDER_HEADERS)]
    if streams:
        caller.open_stream()
    usage: Usage = {}
    if (own := housekeeping_reply(said, as_json=bool(body.get("response_format")))) is None:
        pieces = _answer(view, Exchange(view, agent_id, said, sender, key_in(headers)), streams, usage)
    else:
        pieces = _just(own)
    task_id = await anext(pieces)  # The message is accepted, or refused with a plain reply.
    head = {"id": f"chatcmpl-{task_id}-{secrets.token_hex(6)}", "created": int(time.time()), "model": body["model"]}
    if not streams:
        return await _whole(head, pieces, usage)
    with_usage = type(options) is dict and bool(options.get("include_usage"))
    return EventStream(_chunks(head, pieces, usage if with_usage else None), caller.site.heartbeat)


async def _answer(view: View, exchange: Exchange, streamed: bool, usage: Usage) -> AsyncGenerator[str]:
    """The task's id, once the message is accepted, and then the answer as it comes. It fills in `usage`."""
    written: list[str] = []
    async with aclosing(await exchange.send()) as stream:
        yield exchange.task_id
        async for event in stream:
            if streamed and event.unsaid:
                written.append(f"\n\n{event.text}" if event.starts_over else event.unsaid)
                yield written[-1]
    reply, text = stream.reply, "".join(written) if streamed else stream.answer.text
    usage.update(reply.usage)
    if not streamed:
        yield text
    if reply.reason or reply.state not in SETTLED:
        raise AgentError(reply.reason or "The gateway stopped before the agent had answered.")
    attached = stream.answer.attached
    given = text == data_as_text(attached)  # An answer that is only data has been given as text.
    rest = [_as_markdown(part) for part in attached if not (given and type(part) is DataPart)]
    rest += [reply.question] if reply.question and not text.rstrip().endswith(reply.question.strip()) else []
    closing = "\n\n".join(rest) or ("" if text else NO_ANSWER)
    closing = f"\n\n{closing}" if text and closing else closing
    asked = reply.question_id or (reply.question and (await view.tasks().record(exchange.task_id)).question)
    await exchange.replied(text + closing, asked)
    if closing:
        yield closing


async def _just(text: str) -> AsyncGenerator[str]:
    yield "housekeeping"
    yield text


async def _find(view: View, name: str) -> str:
    found = await view.find(name)
    if len(found) != 1:
        raise Declined("missing", "There is no such model. /v1/models lists them.")
    return found[0]


def _as_model(agent_id: str) -> dict[str, Any]:
    return {"id": ids.short(agent_id), "object": "model", "created": 0, "owned_by": "anya2a"}


def _as_markdown(part: Part) -> str:
    if not isinstance(part, FilePart):
        return f"```json\n{exact.dumps(part.data).decode()}\n```" if isinstance(part, DataPart) else part.text
    name = re.sub(r"[^\w .-]", "_", part.filename or "file")
    if part.content is None:
        return f"[{name}]({quote(part.url or '', safe=':/?&=%#+,;@')})"  # A link, so that no app loads it unasked.
    if len(part.content) > _MAX_INLINE:
        return f"({name}, {len(part.content):,} bytes, is too large for a chat. It is in the task.)"
    media_type = quote(part.media_type or "application/octet-stream", safe="/+")
    mark = "!" if media_type.startswith("image/") else ""
    return f"{mark}[{name}](data:{media_type};base64,{base64.b64encode(part.content).decode()})"


def _as_tokens(usage: Usage) -> dict[str, int]:
    known = {name: count for name, count in usage.items() if type(count) is int}
    counts = {name: next(filter(None, map(known.get, names)), 0) for name, names in _COUNTS.items()}
    return {**counts, "total_tokens": sum(counts.values())}


async def _whole(head: dict[str, Any], pieces: AsyncGenerator[str], usage: Usage) -> Response:
    message = {"role": "assistant", "content": "".join([piece async for piece in pieces])}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return json_response({**head, "object": "chat.completion", "choices": [choice], "usage": _as_tokens(usage)})


async def _chunks(head: dict[str, Any], pieces: AsyncGenerator[str], usage: Usage | None) -> AsyncGenerator[bytes]:
    def frame(**rest: object) -> bytes:
        return sse.frame(exact.dumps({**head, "object": "chat.completion.chunk", **rest}))

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return frame(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    try:
        async with aclosing(pieces):
            yield chunk({"role": "assistant", "content": ""})
            async for piece in pieces:
                yield chunk({"content": piece})
    except Exception as error:
        yield sse.frame(exact.dumps({"error": {"code": 502, "message": for_caller(error).plain}}))
    else:
        counts = b"" if usage is None else frame(choices=[], usage=_as_tokens(usage))
        yield chunk({}, "stop") + counts + sse.frame(b"[DONE]")


ROUTES: list[Route[Handler]] = [
    Route("/v1/models", _models),
    Route("/v1/models/{name:path}", _model),
    Route("/v1/chat/completions", _complete, ("POST",)),
]
