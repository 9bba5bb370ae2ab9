"""HTTP bodies in and out."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Error, Problem
from anya2a._model.limits import MIB
from anya2a._wire.bindings import sse

logger = logging.getLogger("anya2a")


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


_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the events back.
)


class EventStream:
    """Sends frames as they come, and a comment when idle so that proxies keep the connection."""

    __slots__ = ("_beating", "_frames", "_headers", "_heartbeat", "_last_sent", "_timer")

    def __init__(self, frames: AsyncGenerator[bytes], heartbeat: float, headers: Mapping[str, str]) -> None:
        self._frames = frames
        self._heartbeat = heartbeat
        self._headers = headers
        self._last_sent = time.monotonic()
        self._beating: asyncio.Future[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [
            *_STREAM_HEADERS,
            *((name.lower().encode(), value.encode()) for name, value in self._headers.items()),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        self._timer = asyncio.get_running_loop().call_later(self._heartbeat, self._beat, send)
        pump = asyncio.create_task(self._pump(send), name="anya2a-stream")
        try:
            # A server also reports this once the reply is complete.
            while (await receive())["type"] != "http.disconnect":
                pass
        finally:
            self._stop_beating()
            pump.cancel()  # A caller that leaves only detaches from its task.
        if not pump.done():
            await asyncio.wait([pump])
        if not pump.cancelled():
            pump.result()

    async def _pump(self, send: Send) -> None:
        try:
            async for frame in self._frames:
                self._last_sent = time.monotonic()
                await send({"type": "http.response.body", "body": frame, "more_body": True})
                del frame
        except Exception:
            logger.exception("A stream failed")
        finally:
            self._stop_beating()
            await self._frames.aclose()
        await send({"type": "http.response.body", "body": b""})

    def _beat(self, send: Send) -> None:
        wait = self._last_sent + self._heartbeat - time.monotonic()
        if wait < 0.01:  # uvloop's timers count whole milliseconds, and may be a little early.
            wait = self._heartbeat
            if self._beating is None or self._beating.done():
                comment = {"type": "http.response.body", "body": sse.HEARTBEAT, "more_body": True}
                self._beating = asyncio.ensure_future(send(comment))
        self._timer = asyncio.get_running_loop().call_later(wait, self._beat, send)

    def _stop_beating(self) -> None:
        self._timer.cancel()
        if self._beating:
            self._beating.cancel()
