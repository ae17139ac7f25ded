"""An agent whose answers must cite what it looked up."""

from interlock import Agent, App, LLMResponse, ToolCall, tool
from interlock.guardrails import Citations, RedactPII
from interlock.testing import ScriptedLLM
from tests.support import effects


@tool
def search():
    return {"id": "kb-12", "owner": "ann@example.com"}


replies = [
    ScriptedLLM.tool_call("search", {}),
    LLMResponse(content="So far [source: kb-12]", tool_calls=[ToolCall("again", "search", {})]),
    "It is [source: kb-99]",
    "It is [source: kb-12], for 4111 1111 1111 1111",
]
agent = Agent(
    "library",
    ScriptedLLM(replies),
    tools=[search],
    input_guardrails=[RedactPII()],
    tool_result_guardrails=[RedactPII()],
    output_guardrails=[RedactPII(), Citations(required=True)],
)
app = App([agent], namespace=effects.NAMESPACE)
