"""The switch for tracing. Until the process has a tracer provider, OpenTelemetry is not imported."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from interlock.agents.tracing.spans import Spans

UNTRACED = nullcontext()


def tracing() -> "Spans | None":
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from interlock.agents.tracing.spans import of_global_provider

    return of_global_provider()
