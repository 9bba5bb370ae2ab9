"""What is noted of each request and each turn. Both pass through here, so the plain path does little."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anya2a._hub.run import Run, Work
from anya2a._model import ids
from anya2a._model.trace import TRACE_HEADERS, trace_headers
from anya2a._monitor.export import has_provider
from anya2a._monitor.logs import TURN
from anya2a._monitor.metrics import Metrics

if TYPE_CHECKING:
    from anya2a._monitor.spans import Spans

logger = logging.getLogger("anya2a.turns")

#: By how a path starts. Any other is an A2A call's.
_FRONTS = {
    **dict.fromkeys(("/healthz", "/readyz", "/metrics"), "operations"),
    **dict.fromkeys(("/api/agents", "/api/personas", "/api/tasks", "/api/audit"), "api"),
    "/mcp": "mcp",
    "/v1/": "chat",
    "/console": "console",
}
_STARTS = tuple(_FRONTS)


class Monitor:
    def __init__(self, app: ASGIApp, metrics: Metrics, label: Callable[[str], str]) -> None:
        """`label` gives what an agent is counted under."""
        self._label = label
        self._app = app
        self._metrics = metrics

    @cached_property
    def _spans(self) -> "Spans | None":
        """Decided at first use, by when a host has set its provider."""
        if not has_provider():
            return None
        from anya2a._monitor.spans import Spans

        return Spans()

    async def request(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, root, front, status = scope["path"], len(scope.get("root_path", "")), "a2a", 0
        if path.startswith(_STARTS, root):
            front = next(name for start, name in _FRONTS.items() if path.startswith(start, root))
        # A connection's next request can inherit this one's variables.
        if (incoming := trace_headers(scope["headers"])) or TRACE_HEADERS.get():
            TRACE_HEADERS.set(incoming)

        def counting(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                self._metrics.request(front, status)
            return send(message)

        try:
            if self._spans is None or front == "operations":
                await self._app(scope, receive, counting)
                return
            with self._spans.request(scope["method"], front, path) as span:
                try:
                    await self._app(scope, receive, counting)
                finally:
                    if status:
                        self._spans.conclude(span, "http.response.status_code", status, failed=status >= 500)
        except Exception:
            if not status:
                self._metrics.request(front, 500)  # As the server will answer.
            raise

    async def turn(self, run: Run, work: Work) -> None:
        began, agent = time.monotonic(), self._label(run.hosted.id)
        if self._spans is None:
            logged = _name_turn(run)
            await run.supervise(work)
        else:
            with self._spans.turn(agent, run.record) as span:
                logged = _name_turn(run)
                await run.supervise(work)
                self._spans.conclude(span, "anya2a.outcome", _outcome(run), failed=run.settled == "failed")
        seconds, outcome = time.monotonic() - began, _outcome(run)
        self._metrics.turn(agent, outcome, seconds)
        if logged:
            fields = {"outcome": outcome, "seconds": round(seconds, 3)}
            logger.info("Task %s of %s: %s", run.record.id, run.hosted.id, outcome, extra={"anya2a": fields})


def _outcome(run: Run) -> str:
    return run.settled or ("suspended" if run.suspended else "handed-over")


def _name_turn(run: Run) -> bool:
    """If turns are logged, have each line that this one logs name it."""
    if logged := logger.isEnabledFor(logging.INFO):
        trace = {"traceId": headers["traceparent"][3:35]} if (headers := TRACE_HEADERS.get()) else {}
        TURN.set({"taskId": run.record.id, "agent": ids.short(run.hosted.id), **trace})
    return logged
