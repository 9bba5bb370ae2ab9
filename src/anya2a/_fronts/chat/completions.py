"""`/v1/models` and `/v1/chat/completions`."""

import base64
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._connection import Connection
from anya2a._fronts.agents import agent_ids_within
from anya2a._fronts.callers import caller_of
from anya2a._fronts.chat.history import Said, digest, read_messages, with_transcript
from anya2a._fronts.operations import for_caller
from anya2a._fronts.replies import Endpoint, EventStream, json_response
from anya2a._fronts.site import Site
from anya2a._hub.hub import Hub
from anya2a._hub.tasks import HubTasks
from anya2a._model import exact, ids
from anya2a._model.content import DataPart, FilePart, Part, TextPart
from anya2a._model.errors import Problem
from anya2a._model.task import PAUSED, SETTLED
from anya2a._wire import sse

#: Bytes of a file that go into an answer as a link. Chat apps send the whole history back with each message.
_MAX_INLINE = 1024 * 1024
#: Chat apps show a failure, where they would send the message again after a plain 5xx.
_NO_RETRY = {"x-should-retry": "false"}


class ChatFront:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.routes = [
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._model),
            Route("/v1/chat/completions", Endpoint(self._complete), methods=["POST"]),
        ]

    async def _models(self, request: Request) -> Response:
        agent_ids = await agent_ids_within(await self._site.hub(), caller_of(request.scope).owner)
        return json_response({"object": "list", "data": [_as_model(each) for each in agent_ids]})

    async def _model(self, request: Request) -> Response:
        hub, owner = await self._site.hub(), caller_of(request.scope).owner
        return json_response(_as_model(await _find(hub, owner, request.path_params["name"])))

    async def _complete(self, scope: Scope, receive: Receive, send: Send) -> None:
        hub, caller = await self._site.hub(), caller_of(scope)
        body = await self._site.read_json(Request(scope, receive))
        if type(body) is not dict or type(body.get("model")) is not str:
            raise Problem(400, "Send a JSON object with a model and messages.")
        said = read_messages(body.get("messages"))
        turn = _Turn(hub, caller.owner, await _find(hub, caller.owner, body["model"]), said)
        with caller.stream(wanted=bool(body.get("stream"))):
            async with aclosing(turn.pieces()) as pieces:
                await anext(pieces)  # The message is accepted, or refused with a plain reply.
                head = {"id": f"chatcmpl-{turn.task_id}", "created": int(time.time()), "model": body["model"]}
                if body.get("stream"):
                    response: ASGIApp = EventStream(_chunks(head, pieces), self._site.heartbeat, {})
                else:
                    response = await _whole(head, pieces)
                await response(scope, receive, send)


class _Turn:
    def __init__(self, hub: Hub, owner: str, agent_id: str, said: list[Said]) -> None:
        self._hub, self._owner, self._agent_id, self._said = hub, owner, agent_id, said
        self.task_id = ""

    async def pieces(self) -> AsyncGenerator[str]:
        """Nothing, once the message is accepted, and then the answer as it comes."""
        *history, message = self._said
        before = await self._hub.log.take_chat(digest(self._owner, self._agent_id, history)) if history else None
        agent = Connection._over(HubTasks(self._hub, self._agent_id, self._owner, outside=True))
        if before:
            asked = before.id if before.state in PAUSED else None
            stream = agent.stream(*message.parts, task=asked, context=before.context_id)
        else:
            stream = agent.stream(*with_transcript(history, message))
        written: list[str] = []
        attached: list[Part] = []
        async with aclosing(stream):
            self.task_id = (await anext(stream)).task_id or ""
            yield ""
            async for event in stream:
                attached += event.artifact.parts if event.artifact else ()
                if event.text:
                    written.append(f"\n\n{event.text}" if event.replaces else event.text)
                    yield written[-1]
        reply, text = stream.reply, "".join(written)
        if reply.reason or reply.state not in SETTLED:
            raise Problem(502, reply.reason or "The gateway stopped before the agent had answered.", _NO_RETRY)
        rest = [_as_markdown(part) for part in attached if not _is_in(part, text)]
        closing = "\n\n".join(filter(None, [*rest, reply.question]))
        closing = f"\n\n{closing}" if text and closing else closing
        answer = Said("assistant", (TextPart(text + closing),))
        await self._hub.log.set_chat(self.task_id, digest(self._owner, self._agent_id, [*self._said, answer]))
        if closing:
            yield closing


async def _find(hub: Hub, owner: str, name: str) -> str:
    found = await hub.agents.find(name, owner)
    if len(found) != 1:
        raise Problem(404, "There is no such model. /v1/models lists them.")
    return found[0]


def _as_model(agent_id: str) -> dict[str, Any]:
    return {"id": ids.short(agent_id), "object": "model", "created": 0, "owned_by": "anya2a"}


def _is_in(part: Part, text: str) -> bool:
    """An answer that is only data has been given as text."""
    return isinstance(part, DataPart) and exact.dumps(part.data).decode() in text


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


async def _whole(head: dict[str, Any], pieces: AsyncGenerator[str]) -> Response:
    message = {"role": "assistant", "content": "".join([piece async for piece in pieces])}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return json_response({**head, "object": "chat.completion", "choices": [choice]})


async def _chunks(head: dict[str, Any], pieces: AsyncGenerator[str]) -> AsyncGenerator[bytes]:
    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse.frame(exact.dumps({**head, "object": "chat.completion.chunk", "choices": [choice]}))

    yield chunk({"role": "assistant", "content": ""})
    try:
        async for piece in pieces:
            yield chunk({"content": piece})
    except Exception as error:
        yield sse.frame(exact.dumps({"error": {"code": 502, "message": for_caller(error).plain}}))
    else:
        yield chunk({}, "stop") + sse.frame(b"[DONE]")
