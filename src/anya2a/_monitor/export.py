"""Sending spans over OTLP, as the standard `OTEL_*` variables ask."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from anya2a._model.errors import UsageError

logger = logging.getLogger("anya2a.checks")

#: A collector that is down holds up the exit for no longer.
_FLUSH_SECONDS = 2


def has_provider() -> bool:
    """Whether anything in this process has set up tracing. Asking imports nothing."""
    trace = sys.modules.get("opentelemetry.trace")
    if not hasattr(trace, "__all__") or trace is None:  # Another thread may be importing it.
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _wanted() -> bool:
    exporter = _setting("TRACES_EXPORTER")
    endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    if not (exporter or endpoint) or exporter == "none" or _setting("SDK_DISABLED") == "true" or has_provider():
        return False
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    if exporter in ("", "otlp") and protocol in ("", "http/protobuf"):
        return True
    # A platform may set these for every program, so they are no reason to refuse to start.
    logger.warning("Tracing is off: it needs OTEL_TRACES_EXPORTER=otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.")
    return False


@contextmanager
def exporting() -> Iterator[None]:
    provider = None
    if _wanted():
        try:
            from opentelemetry import trace
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            resource = Resource.create()
            if str(resource.attributes["service.name"]).startswith("unknown_service"):
                resource = resource.merge(Resource({"service.name": "anya2a"}))
            provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(provider)
        except ImportError:
            logger.warning("Tracing is off: it needs pip install 'anya2a[otel]'.")
        except (ValueError, RuntimeError) as error:
            raise UsageError(f"An OTEL_ variable is wrong: {error}") from None
    try:
        yield
    finally:
        if provider:
            flush = threading.Thread(target=provider.shutdown, name="anya2a-spans", daemon=True)
            flush.start()
            flush.join(_FLUSH_SECONDS)
