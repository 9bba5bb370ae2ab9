"""HTTP bodies in and out."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Error, Problem
from anya2a._model.limits import MIB
from anya2a._wire import sse


class Endpoint:
    """Starlette takes a method for a request handler, and anything else for an ASGI app."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def check_length(scope: Scope, limit: int) -> None:
    stated = scope["headers_by_name"].get("content-length", "")
    if stated.isdecimal() and (len(stated) > 18 or int(stated) > limit):
        raise _too_large(limit)


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    check_length(scope, limit)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) > limit:
            raise _too_large(limit)
        if not message.get("more_body"):
            return b"".join(chunks)


def _too_large(limit: int) -> Problem:
    size = f"{limit // MIB} MiB" if limit % MIB == 0 else f"{limit:,} bytes"
    return Problem(413, f"The request is over the limit of {size}.")


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(exact.dumps(value), status, headers, "application/json")


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """A refusal that comes before any dialect is known."""
    return json_response({"error": {"code": status, "message": message}}, status, headers)


def refusal(error: Error) -> Response:
    if isinstance(error, Problem):
        return problem(error.status, error.plain, error.headers)
    if isinstance(error, AgentError):
        statuses: dict[int, int] = {
            Code.TASK_NOT_FOUND: 404,
            Code.INTERNAL_ERROR: 502,
            Code.INVALID_AGENT_RESPONSE: 502,
        }
        return problem(statuses.get(error.code, 400), error.plain, {"x-should-retry": "false"})
    return problem(503, error.plain)


class EventStream:
    """Sends frames as they come, and a comment when idle so that proxies keep the connection."""

    def __init__(self, frames: AsyncGenerator[bytes], heartbeat: float, headers: Mapping[str, str]) -> None:
        self._frames = frames
        self._heartbeat = heartbeat
        self._headers = {
            "content-type": "text/event-stream; charset=utf-8",
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # Or nginx holds the events back.
            **headers,
        }
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.lower().encode(), value.encode()) for name, value in self._headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        pump = asyncio.create_task(self._pump(send), name="anya2a-stream")
        gone = asyncio.create_task(_disconnect(receive), name="anya2a-disconnect")
        try:
            while True:
                idle = time.monotonic() - self._last_sent
                if idle >= self._heartbeat:
                    await self._write(send, sse.HEARTBEAT)
                    continue
                done, _ = await asyncio.wait(
                    (pump, gone), timeout=self._heartbeat - idle, return_when="FIRST_COMPLETED"
                )
                if done:
                    break
        finally:
            gone.cancel()
            pump.cancel()  # A caller that leaves only detaches from its task.
        if pump in done:
            pump.result()
            await send({"type": "http.response.body", "body": b""})
        else:
            await asyncio.wait([pump])

    async def _pump(self, send: Send) -> None:
        async with aclosing(self._frames):
            async for frame in self._frames:
                await self._write(send, frame)

    async def _write(self, send: Send, data: bytes) -> None:
        self._last_sent = time.monotonic()
        await send({"type": "http.response.body", "body": data, "more_body": True})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
