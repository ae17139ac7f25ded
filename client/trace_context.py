"""The submitter's place in a trace, which its run keeps."""

import sys


def current_trace() -> dict[str, str]:
    """W3C trace headers for the current span. A process that has not imported OpenTelemetry has none."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers
