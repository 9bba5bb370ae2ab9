"""The agent behind every contender. It speaks A2A 1.0 JSON-RPC, and answers at once.

Each event of a stream is a write of its own, with no pause between them.
"""

import asyncio
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.programs.script import answer, card
from benchmarks.programs.serving import serve

Json = dict[str, Any]


def status(state: str) -> Json:
    return {"state": f"TASK_STATE_{state}", "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"}


def artifact(text: str) -> Json:
    return {"artifactId": "answer", "parts": [{"text": text}]}


def task(state: str, **fields: Any) -> Json:
    return {"id": str(uuid.uuid4()), "contextId": str(uuid.uuid4()), "status": status(state), **fields}


def events(chunks: list[str]) -> Iterator[Json]:
    first = task("SUBMITTED")
    ids = {"taskId": first["id"], "contextId": first["contextId"]}
    yield {"task": first}
    yield {"statusUpdate": {**ids, "status": status("WORKING")}}
    for number, chunk in enumerate(chunks, 1):
        flags = {"append": number > 1, "lastChunk": number == len(chunks)}
        yield {"artifactUpdate": {**ids, "artifact": artifact(chunk), **flags}}
    yield {"statusUpdate": {**ids, "status": status("COMPLETED")}}


async def make_app(url: str) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "GET":
            await Response(json.encode(card(url)), media_type="application/json")(scope, receive, send)
            return
        call = json.decode(await Request(scope, receive).body())
        chunks = answer(call["params"]["message"]["parts"][0]["text"])

        def envelope(result: Json) -> bytes:
            return json.encode({"jsonrpc": "2.0", "id": call["id"], "result": result})

        if call["method"] == "SendMessage":
            body = envelope({"task": task("COMPLETED", artifacts=[artifact("".join(chunks))])})
            await Response(body, media_type="application/json")(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        for event in events(chunks):
            await send({"type": "http.response.body", "body": b"data: %b\n\n" % envelope(event), "more_body": True})
            await asyncio.sleep(0)  # Or uvloop would gather the whole stream into one write.
        await send({"type": "http.response.body"})

    return app


if __name__ == "__main__":
    serve(make_app)
