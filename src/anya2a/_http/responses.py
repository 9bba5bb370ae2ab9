"""Replies: JSON, refusals and streams of events."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from anya2a._model import exact
from anya2a._model.errors import AgentError, Code, Declined, Error, Reason
from anya2a._wire.bindings import sse

logger = logging.getLogger("anya2a")


STATUSES: dict[Reason, int] = {
    "invalid": 400,
    "no token": 401,
    "forbidden": 403,
    "missing": 404,
    "too slow": 408,
    "conflict": 409,
    "too large": 413,
    "busy": 429,
    "down": 503,
}
_AGENT_STATUSES: dict[int, int] = {Code.TASK_NOT_FOUND: 404, Code.INTERNAL_ERROR: 502, Code.INVALID_AGENT_RESPONSE: 502}
#: OpenAI's clients would send the message again after a plain 409 or 5xx.
_NO_RETRY = {"x-should-retry": "false"}


class WrongMethod(Error):
    """Its message is the methods that the route takes."""


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(exact.dumps(value), status, headers, "application/json")


def etag_of(body: bytes) -> str:
    return f'"{hashlib.sha256(body).hexdigest()[:32]}"'


def unless_unchanged(asked: Mapping[str, str], body: bytes, media_type: str, headers: Mapping[str, str]) -> Response:
    is_held = headers["ETag"] in asked.get("if-none-match", "")
    return Response(None, 304, headers) if is_held else Response(body, 200, headers, media_type)


def headers_for(error: Declined) -> dict[str, str]:
    if error.retry_after:
        return {"Retry-After": str(error.retry_after)}
    return {"no token": {"WWW-Authenticate": "Bearer"}, "conflict": _NO_RETRY}.get(error.reason, {})


def refusal(error: Error) -> Response:
    """For a request that has no dialect, or none that is known yet."""
    status, message, headers = 503, error.plain, {}
    if isinstance(error, Declined):
        status, headers = STATUSES[error.reason], headers_for(error)
    elif isinstance(error, AgentError):
        status, headers = _AGENT_STATUSES.get(error.code, 400), _NO_RETRY
    elif isinstance(error, WrongMethod):
        status, message, headers = 405, f"This route takes only {message}.", {"Allow": message}
    return json_response({"error": {"code": status, "message": message}}, status, headers)


def for_caller(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    logger.error("A request failed", exc_info=error)
    return AgentError("The gateway failed. The details went to its stderr.")


_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the events back.
)


class EventStream:
    """Sends frames as they come, and a comment when idle so that proxies keep the connection.

    sse-starlette 4.0 does this for 250 µs of CPU and 29 kB a stream, against 12 µs and 6 kB: a fifth of a send.
    """

    __slots__ = ("_beating", "_frames", "_headers", "_heartbeat", "_last_sent", "_timer")

    def __init__(self, frames: AsyncGenerator[bytes], heartbeat: float, headers: Mapping[str, str] = {}) -> None:
        self._frames = frames
        self._heartbeat = heartbeat
        self._headers = headers
        self._last_sent = time.monotonic()
        self._beating: asyncio.Task[None] | None = None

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
                self._beating.set_name("anya2a-heartbeat")
        self._timer = asyncio.get_running_loop().call_later(wait, self._beat, send)

    def _stop_beating(self) -> None:
        self._timer.cancel()
        if self._beating:
            self._beating.cancel()
