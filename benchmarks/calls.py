"""A2A 1.0 JSON-RPC calls that check their replies. They use none of the code that is being measured."""

import json
import uuid
from collections.abc import Callable
from typing import Any

from aiohttp import ClientSession

from benchmarks.programs.script import WrongReply, check, question

Json = dict[str, Any]
COMPLETED = "TASK_STATE_COMPLETED"


def envelope(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def saying(text: str, *files: Json) -> Json:
    return {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}, *files]}}


def text_of(holder: Json) -> str:
    return "".join(part.get("text", "") for part in holder["parts"])


def check_task(text: str, task: Json) -> None:
    check(text, task["status"]["state"] == COMPLETED, "".join(map(text_of, task.get("artifacts", ()))))


async def rpc(session: ClientSession, url: str, method: str, params: Json) -> Json:
    async with session.post(url, json=envelope(method, params)) as response:
        return _result(await response.read())


async def send(session: ClientSession, url: str) -> None:
    text = question()
    check_task(text, (await rpc(session, url, "SendMessage", saying(text)))["task"])


async def stream(session: ClientSession, url: str, **terms: int) -> None:
    text = question(**terms)
    await follow(session, url, envelope("SendStreamingMessage", saying(text)), text)


async def follow(
    session: ClientSession, url: str, request: Json, text: str, begun: Callable[[str], object] | None = None
) -> None:
    """Read the whole answer to `text` from a stream. `begun` is given the task's id at the first chunk."""
    pieces, state = [], None
    async with session.post(url, json=request) as response:
        async for line in response.content:
            if not line.startswith(b"data:"):
                continue
            [event] = _result(line.removeprefix(b"data:")).values()
            if "artifact" in event:
                if not event.get("append"):
                    pieces.clear()
                pieces.append(text_of(event["artifact"]))
            else:
                state = event["status"]["state"]
                pieces = list(map(text_of, event.get("artifacts", ()))) or pieces
            if begun and pieces:
                begun(event.get("taskId") or event["id"])
                begun = None
    check(text, state == COMPLETED, "".join(pieces))


def _result(body: bytes) -> Json:
    reply = json.loads(body)
    if "result" not in reply:
        raise WrongReply(f"it has no result: {body[:200]!r}")
    return reply["result"]
