"""A stand-in for a language model. It streams an OpenAI-style chat completion at once, as `script` says."""

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.programs.script import answer
from benchmarks.programs.serving import serve

_CHUNK = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "bench"}


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    request = json.decode(await Request(scope, receive).body())
    choices = [{"index": 0, "delta": {"content": chunk}} for chunk in answer(request["messages"][-1]["content"])]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [*(json.encode({**_CHUNK, "choices": [choice]}) for choice in choices), b"[DONE]"]
    body = b"".join(b"data: %b\n\n" % event for event in events)
    await Response(body, media_type="text/event-stream")(scope, receive, send)


async def make_app(url: str) -> ASGIApp:
    return app


if __name__ == "__main__":
    serve(make_app)
