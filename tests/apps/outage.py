"""A provider that goes down after each run's call, until it is released."""

import os
from pathlib import Path

from interlock import Agent, App, LLMResponse, ModelError, ToolCall, tool
from interlock.models import FunctionLLM
from tests.support import effects


@tool
def deploy(service: str) -> str:
    effects.record(service)
    return f"{service} deployed"


def reply(messages):
    if messages[-1].role == "user":
        return LLMResponse(tool_calls=[ToolCall(f"c{len(messages)}", "deploy", {"service": messages[-1].content})])
    if not Path(os.environ["TEST_FOLDER"], "released-provider").exists():
        raise ModelError("the provider is down")
    return messages[-1].content


app = App([Agent(name, FunctionLLM(reply), tools=[deploy]) for name in ("ops", "other")], namespace=effects.NAMESPACE)
