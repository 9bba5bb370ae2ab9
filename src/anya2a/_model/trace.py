"""The W3C trace context of the work in hand. The gateway sets it, and the client sends it on."""

from collections.abc import Mapping
from contextvars import ContextVar

TRACE_HEADERS: ContextVar[Mapping[str, str] | None] = ContextVar("trace_headers", default=None)
