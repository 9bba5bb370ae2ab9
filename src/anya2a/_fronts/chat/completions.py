"""`/v1/models` and `/v1/chat/completions`."""

import base64
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._connection import Connection, Stream
from anya2a._fronts.agents import agent_ids_within
from anya2a._fronts.callers import caller_of
from anya2a._fronts.chat.history import Said, digest, read_messages, with_transcript
from anya2a._fronts.operations import for_caller
from anya2a._fronts.replies import Endpoint, EventStream, json_response
from anya2a._fronts.site import Site
from anya2a._hub.admission import Chat, LinkTaken
from anya2a._hub.view import View
from anya2a._model import exact, ids
from anya2a._model.content import DataPart, FilePart, Part, TextPart, data_as_text
from anya2a._model.errors import Problem, QuestionClosed
from anya2a._model.idempotency import key_in
from anya2a._model.task import SETTLED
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
        agent_ids = await agent_ids_within(await self._site.view(request.scope))
        return json_response({"object": "list", "data": [_as_model(each) for each in agent_ids]})

    async def _model(self, request: Request) -> Response:
        view = await self._site.view(request.scope)
        return json_response(_as_model(await _find(view, request.path_params["name"])))

    async def _complete(self, scope: Scope, receive: Receive, send: Send) -> None:
        view, caller = await self._site.view(scope), caller_of(scope)
        body = await self._site.read_json(Request(scope, receive))
        if type(body) is not dict or type(body.get("model")) is not str:
            raise Problem(400, "Send a JSON object with a model and messages.")
        said = read_messages(body.get("messages"))
        turn = _Turn(view, await _find(view, body["model"]), said, key_in(scope["headers_by_name"]))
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
    def __init__(self, view: View, agent_id: str, said: list[Said], key: str | None) -> None:
        self._view, self._agent_id, self._said, self._key = view, agent_id, said, key
        self.task_id = ""

    async def pieces(self) -> AsyncGenerator[str]:
        """Nothing, once the message is accepted, and then the answer as it comes."""
        written: list[str] = []
        attached: list[Part] = []
        async with aclosing(await self._send()) as stream:
            yield ""
            async for event in stream:
                attached += event.artifact.parts if event.artifact else ()
                if event.text:
                    written.append(f"\n\n{event.text}" if event.replaces else event.text)
                    yield written[-1]
        reply, text = stream.reply, "".join(written)
        if reply.reason or reply.state not in SETTLED:
            raise Problem(502, reply.reason or "The gateway stopped before the agent had answered.", _NO_RETRY)
        given = text == data_as_text(attached)  # An answer that is only data has been given as text.
        rest = [_as_markdown(part) for part in attached if not (given and type(part) is DataPart)]
        closing = "\n\n".join(filter(None, [*rest, reply.question]))
        closing = f"\n\n{closing}" if text and closing else closing
        answer = Said("assistant", (TextPart(text + closing),))
        asked = reply.question_id or (reply.question and (await self._view.tasks().record(self.task_id)).question)
        await self._view.add_chat_link(self._digest([*self._said, answer]), self.task_id, asked)
        if closing:
            yield closing

    async def _send(self) -> Stream:
        """Go on from the reply that the history ends in or, if that has been done, start a context from all of it."""
        *history, message = self._said
        fingerprint = self._digest(self._said)
        if history and (link := await self._view.chat_link(self._digest(history))):
            context = (await self._view.tasks().record(link.task_id)).context_id
            task = link.task_id if link.question else None
            # The same answer to the same question is a repeat, whether or not its client says so.
            key = self._key or (task and f"chat {task} {fingerprint}")
            agent = self._agent(Chat(fingerprint, link))
            with suppress(LinkTaken):
                return await self._begun(
                    agent.stream(
                        *message.parts, task=task, context=context, question=link.question, idempotency_key=key
                    )
                )
        agent = self._agent(Chat(fingerprint))
        return await self._begun(agent.stream(*with_transcript(history, message), idempotency_key=self._key))

    async def _begun(self, stream: Stream) -> Stream:
        try:
            self.task_id = (await anext(stream)).task_id or ""
        except QuestionClosed as closed:
            state = (await self._view.tasks().record(closed.task_id or "")).state
            why = f"That question is closed, and its task is {state}, so nothing was started. Send a new message."
            raise Problem(409, why, _NO_RETRY) from None
        return stream

    def _agent(self, chat: Chat) -> Connection:
        return Connection._over(self._view.tasks(self._agent_id, outside=True, chat=chat))

    def _digest(self, said: list[Said]) -> str:
        return digest(self._view.principal.id, self._agent_id, said)


async def _find(view: View, name: str) -> str:
    found = await view.find(name)
    if len(found) != 1:
        raise Problem(404, "There is no such model. /v1/models lists them.")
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
