"""OpenTelemetry spans. This is imported only where a tracer provider has been set."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import anya2a
from anya2a._model.stored import Record
from anya2a._model.trace import TRACE_HEADERS

_W3C = TraceContextTextMapPropagator()
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Spans:
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("anya2a", anya2a.__version__)

    def request(self, method: str, front: str, path: str) -> AbstractContextManager[Span]:
        # An app that the gateway is mounted in may have begun the request's span.
        hosted = trace.get_current_span().is_recording()
        parent = None if hosted else _W3C.extract(TRACE_HEADERS.get() or {}, Context())
        method = method if method in _METHODS else "_OTHER"
        about = {"http.request.method": method, "url.path": path, "anya2a.front": front}
        return self._span(f"{method} {front}", SpanKind.INTERNAL if hosted else SpanKind.SERVER, parent, about)

    def turn(self, agent: str, record: Record) -> AbstractContextManager[Span]:
        about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.id": record.agent, "anya2a.task.id": record.id}
        return self._span(f"invoke_agent {agent}", SpanKind.CLIENT, None, about)

    @staticmethod
    def conclude(span: Span, key: str, value: str | int, *, failed: bool) -> None:
        span.set_attribute(key, value)
        if failed:
            span.set_status(StatusCode.ERROR)

    @contextmanager
    def _span(self, name: str, kind: SpanKind, parent: Context | None, about: Mapping[str, str]) -> Iterator[Span]:
        # An exception's text may hold a message, so it is not recorded.
        with self._tracer.start_as_current_span(
            name, parent, kind, about, record_exception=False, set_status_on_exception=False
        ) as span:
            headers: dict[str, str] = {}
            _W3C.inject(headers)
            if headers:
                TRACE_HEADERS.set(headers)
            yield span
