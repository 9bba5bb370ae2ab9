"""Bounds an account's MCP sessions without ever refusing a new one.

Many clients leave without ending their session. Past the limit, the one that has been unused for longest is ended, as
its client would have done. A session with a request or a stream open is never ended.
"""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

#: Unused sessions that one account may hold, each of which takes memory.
_UNUSED_EACH = 1000
_HEADER = "mcp-session-id"


class Sessions:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        #: How many requests each session has open, from the one that was used longest ago.
        self._requests: dict[str, int] = {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        named = session = Headers(scope=scope).get(_HEADER)

        async def noting(message: Message) -> None:
            nonlocal session
            if message["type"] == "http.response.start" and message["status"] < 400:
                if named is None and (session := Headers(raw=message["headers"]).get(_HEADER)):
                    self._requests[session] = 1
                elif named and scope["method"] == "DELETE":
                    self._requests.pop(named, None)
            await send(message)

        self._count(session, 1)
        try:
            await self._app(scope, receive, noting)
        finally:
            self._count(session, -1)
        while session != named and (oldest := self._spare()):
            del self._requests[oldest]
            ending = {**scope, "method": "DELETE", "headers": [(_HEADER.encode(), oldest.encode())]}
            await self._app(ending, _no_body, _discard)

    def _count(self, session: str | None, change: int) -> None:
        if session in self._requests:
            self._requests[session] = self._requests.pop(session) + change

    def _spare(self) -> str | None:
        unused = [session for session, requests in self._requests.items() if not requests]
        return unused[0] if len(unused) > _UNUSED_EACH else None


async def _no_body() -> Message:
    return {"type": "http.request", "body": b""}


async def _discard(message: Message) -> None:
    pass
