"""The W3C trace context of the work in hand. The gateway sets it, and the client sends it on."""

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar

TRACE_HEADERS: ContextVar[Mapping[str, str] | None] = ContextVar("trace_headers", default=None)
#: W3C Trace Context, section 3.2. A later version may have more fields.
_TRACEPARENT = re.compile(
    rb"(?!ff|00.{53}-)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)
_TRACESTATE = re.compile(rb"[ -~]{1,512}")


def trace_headers(headers: Sequence[tuple[bytes, bytes]]) -> dict[str, str] | None:
    if b"traceparent" not in dict(headers):
        return None
    for name, value in headers:
        if name == b"traceparent" and (valid := _TRACEPARENT.fullmatch(value)):
            state = b",".join(value for name, value in headers if name == b"tracestate")
            found = {"traceparent": f"00{valid[1].decode()}"}
            return found | {"tracestate": state.decode()} if _TRACESTATE.fullmatch(state) else found
    return None
