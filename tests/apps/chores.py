"""One agent for each kind of tool. Every effect names the process that it happened in."""

import os

from interlock import Agent, App, ApprovalPolicy, CallableGuardrail, Context, LLMResponse, tool
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM
from tests.support import effects


def record(what):
    effects.record(f"{what} {os.getpid()}")


@tool
def charge() -> str:
    record("charge")
    effects.hold_until_released("charge")
    return "charged"


@tool(idempotent=True)
def sync(ctx: Context) -> str:
    record(ctx.idempotency_key)
    effects.hold_until_released("sync")
    return "synced"


@tool(requires_confirmation=True)
def refund() -> str:
    record("refund")
    return "refunded"


def calling(name):
    """Calls one tool, and answers with its result."""

    def reply(messages):
        if name == "refund":
            record("model")
        if messages[-1].role == "tool":
            return LLMResponse(content=messages[-1].content)
        return ScriptedLLM.tool_call(name, {})

    return FunctionLLM(reply)


def think(messages):
    record("think")
    effects.hold_until_released("think")
    return LLMResponse(content=f"thought by {os.getpid()}")


def screen(text):
    record("guardrail")
    return True


app = App(
    [
        Agent("charge", calling("charge"), tools=[charge]),
        Agent("sync", calling("sync"), tools=[sync]),
        Agent("refund", calling("refund"), tools=[refund], input_guardrails=[CallableGuardrail(screen)]),
        Agent("hurried", calling("refund"), tools=[refund], approval=ApprovalPolicy(timeout=2)),
        Agent("think", FunctionLLM(think)),
    ],
    namespace=effects.NAMESPACE,
)
