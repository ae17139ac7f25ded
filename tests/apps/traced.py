import json
import os

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from interlock import Agent, App, tool
from interlock.guardrails import RedactPII
from interlock.testing import ScriptedLLM
from tests.support import effects


class Recorder(SpanExporter):
    def export(self, spans):
        for span in spans:
            effects.record(json.dumps(json.loads(span.to_json()) | {"pid": os.getpid()}))
        return SpanExportResult.SUCCESS


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(Recorder(), schedule_delay_millis=60_000))  # so only an exit flushes
trace.set_tracer_provider(provider)


@tool(requires_confirmation=True)
def deploy(service: str) -> str:
    return f"{service} deployed"


llm = ScriptedLLM([ScriptedLLM.tool_call("deploy", {"service": "api"}), "done"])
app = App([Agent("ops", llm, tools=[deploy], input_guardrails=[RedactPII()])], namespace=effects.NAMESPACE)
