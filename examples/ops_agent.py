"""An agent that restarts a service once a person agrees. The Procfile serves it.

Its model is a rule, so it needs no API key; put `OpenAIResponses("your-model")` in its place to use a real one.
"""

from collections.abc import Sequence

from interlock import Agent, App, CallableGuardrail, LLMResponse, Message, ToolCall, tool
from interlock.models import FunctionLLM

SERVICES = ("billing", "search", "mail")


@tool(requires_confirmation=True)
def restart(service: str) -> str:
    """Restart a service.

    Args:
        service: Its name in the catalogue.
    """
    return f"{service} restarted"


def plan(messages: Sequence[Message]) -> str | LLMResponse:
    last = messages[-1]
    if last.role == "tool":
        return last.content
    for service in SERVICES:
        if service in last.content.lower():
            return LLMResponse(tool_calls=[ToolCall("restart-1", "restart", {"service": service})])
    return f"Which service is it: {', '.join(SERVICES)}?"


ops = Agent(
    "ops",
    FunctionLLM(plan),
    tools=[restart],
    input_guardrails=[CallableGuardrail(lambda text: len(text) < 4000, message="The request is too long.")],
)
app = App([ops])
