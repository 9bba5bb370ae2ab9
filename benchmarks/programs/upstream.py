"""The agent behind every contender. It speaks A2A 1.0 JSON-RPC, and answers as `script` says.

Each event of a stream is a write of its own. Files are sent back.
"""

import asyncio
import random
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.programs.script import RELEASE, answer, card, terms
from benchmarks.programs.serving import serve

Json = dict[str, Any]


def status(state: str) -> Json:
    return {"state": f"TASK_STATE_{state}", "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"}


def artifact(text: str) -> Json:
    return {"artifactId": "answer", "parts": [{"text": text}]}


def task(state: str, **fields: Any) -> Json:
    return {"id": str(uuid.uuid4()), "contextId": str(uuid.uuid4()), "status": status(state), **fields}


class Agent:
    def __init__(self, url: str) -> None:
        self._card = json.encode(card(url))
        self._released = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "GET":
            if scope["path"] == f"/{RELEASE}":
                self._released.set()
                self._released = asyncio.Event()
            await Response(self._card, media_type="application/json")(scope, receive, send)
            return
        call = json.decode(await Request(scope, receive).body())
        first, *files = call["params"]["message"]["parts"]
        echoes = [{"artifactId": "files", "parts": files}] if files else []

        def envelope(result: Json) -> bytes:
            return json.encode({"jsonrpc": "2.0", "id": call["id"], "result": result})

        if call["method"] == "SendMessage":
            body = envelope({"task": task("COMPLETED", artifacts=[artifact("".join(answer(first["text"]))), *echoes])})
            await Response(body, media_type="application/json")(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        async for event in self._events(first["text"], echoes):
            await send({"type": "http.response.body", "body": b"data: %b\n\n" % envelope(event), "more_body": True})
            await asyncio.sleep(0)  # Or uvloop would gather the whole stream into one write.
        await send({"type": "http.response.body"})

    async def _events(self, text: str, echoes: list[Json]) -> AsyncIterator[Json]:
        asked, first, released = terms(text), task("SUBMITTED"), self._released
        ids = {"taskId": first["id"], "contextId": first["contextId"]}
        yield {"task": first}
        yield {"statusUpdate": {**ids, "status": status("WORKING")}}
        for number, chunk in enumerate(answer(text), 1):
            flags = {"append": number > 1, "lastChunk": number == asked["chunks"]}
            yield {"artifactUpdate": {**ids, "artifact": artifact(chunk), **flags}}
            if asked["held"] and number == 1:
                await released.wait()
            if asked["pause"]:
                # Streams in step with each other would share wake-ups and commits, as real ones do not.
                await asyncio.sleep(asked["pause"] / 1000 * (random.random() if number == 1 else 1))
        for echo in echoes:
            yield {"artifactUpdate": {**ids, "artifact": echo, "lastChunk": True}}
        yield {"statusUpdate": {**ids, "status": status("COMPLETED")}}


async def make_app(url: str) -> ASGIApp:
    return Agent(url)


if __name__ == "__main__":
    serve(make_app)
