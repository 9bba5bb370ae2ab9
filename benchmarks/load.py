"""A2A 1.0 JSON-RPC calls that check every reply. They use none of the code that is being measured."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from benchmarks.processes import PATIENCE
from benchmarks.programs.script import WrongReply, check, question

Call = Callable[[aiohttp.ClientSession, str], Awaitable[None]]


def repeat(call: Call, url: str, count: int, *, connections: int = 1) -> None:
    """Make `count` calls, each connection starting its next as soon as its last is answered."""
    left = iter(range(count))

    async def caller(session: aiohttp.ClientSession) -> None:
        for _ in left:
            await call(session, url)

    async def main() -> None:
        async with asyncio.timeout(PATIENCE), aiohttp.ClientSession(headers={"A2A-Version": "1.0"}) as session:
            await asyncio.gather(*[caller(session) for _ in range(connections)])

    try:
        asyncio.run(main())
    except (aiohttp.ClientError, LookupError, TimeoutError, ValueError) as error:
        raise WrongReply(repr(error)) from error


async def send(session: aiohttp.ClientSession, url: str) -> None:
    text = question()
    async with session.post(url, json=_request("SendMessage", text)) as response:
        task = _result(await response.read())["task"]
    check(text, task["status"]["state"] == "TASK_STATE_COMPLETED", "".join(map(_text, task.get("artifacts", ()))))


async def stream(session: aiohttp.ClientSession, url: str, *, chunks: int) -> None:
    text, pieces, state = question(chunks), [], None
    async with session.post(url, json=_request("SendStreamingMessage", text)) as response:
        async for line in response.content:
            if line.startswith(b"data:"):
                [event] = _result(line.removeprefix(b"data:")).values()
                if "artifact" in event:
                    pieces.append(_text(event["artifact"]))
                else:
                    state = event["status"]["state"]
    check(text, state == "TASK_STATE_COMPLETED", "".join(pieces))


def _request(method: str, text: str) -> dict[str, Any]:
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}


def _result(body: bytes) -> dict[str, Any]:
    reply = json.loads(body)
    if "result" not in reply:
        raise WrongReply(f"it has no result: {body[:200]!r}")
    return reply["result"]


def _text(artifact: dict[str, Any]) -> str:
    return "".join(part["text"] for part in artifact["parts"])
