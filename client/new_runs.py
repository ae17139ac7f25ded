"""What every new run takes from its caller."""

import sys
from typing import Any

from interlock.schemas.codec import encode
from interlock.schemas.exact import exactly
from interlock.schemas.limits import MAX_METADATA_BYTES, check_nesting, check_size


def checked_metadata(metadata: dict[str, Any] | None) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, dict):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    check_nesting("the metadata", metadata)
    check_size("the metadata", len(encode(metadata)), MAX_METADATA_BYTES)
    try:
        return dict(exactly(metadata))
    except ValueError as error:
        raise ValueError(f"metadata must fit in JSON: {error}") from None


def current_trace() -> dict[str, str]:
    """W3C trace headers for the current span. A process that has not imported OpenTelemetry has none."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers
