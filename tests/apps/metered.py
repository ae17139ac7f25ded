"""An agent whose input says what its run does."""

import os

from interlock import Agent, App, CallableGuardrail, LLMResponse, Tenant, ToolCall, Usage, tool
from interlock.models import FunctionLLM
from tests.support import effects

USAGE = Usage(total_tokens=10, cost=0.25)


@tool(requires_confirmation=True)
def deploy() -> str:
    return "deployed"


@tool
def migrate() -> str:
    effects.record(os.getpid())
    effects.hold_until_released("migrate")
    return "migrated"


def polite(text):
    return text != "rude"


def reply(messages):
    last = messages[-1]
    if last.role == "user" and last.content != "hello":
        return LLMResponse(tool_calls=[ToolCall(id="1", name=last.content, arguments={})], usage=USAGE)
    return LLMResponse(content="done", usage=USAGE)


agent = Agent("ops", FunctionLLM(reply), tools=[deploy, migrate], input_guardrails=[CallableGuardrail(polite)])
app = App([agent], namespace=effects.NAMESPACE, tenants={"acme": Tenant(weight=2)})
