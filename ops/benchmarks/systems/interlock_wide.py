"""An app with most features switched on. What the input begins with chooses what the model does."""

import json
import os
from collections.abc import Sequence

from interlock import Agent, App, ApprovalPolicy, Gateway, LLMResponse, Message, Retention, ToolCall, tool
from interlock.channels.slack import Slack
from interlock.guardrails import RedactPII
from interlock.models import FunctionLLM

ANYONE = ApprovalPolicy(approvers=["*"], allow_self=True)


@tool(approval=ANYONE)
async def publish(notes: list[str]) -> int:
    """Publish notes."""
    return len(notes)


@tool(effect="read")
async def count(notes: list[str]) -> int:
    """Count notes."""
    return len(notes)


async def model(messages: Sequence[Message]) -> LLMResponse:
    asked = max(at for at, message in enumerate(messages) if message.role == "user")
    task, _, rest = messages[asked].content.partition(" ")
    turn = (len(messages) - asked) // 2
    if task == "publish" and not turn:
        return LLMResponse(tool_calls=[ToolCall("c", "publish", {"notes": json.loads(rest)})])
    if task == "loop" and turn < int(rest):
        return LLMResponse(tool_calls=[ToolCall(f"c{turn}", "count", {"notes": [str(turn)]})])
    return LLMResponse(content=rest)


plain = Agent("plain", FunctionLLM(model), tools=[publish, count], max_turns=1000)
guarded = Agent("guarded", FunctionLLM(model), input_guardrails=[RedactPII()], output_guardrails=[RedactPII()])
app = App(
    [plain, guarded],
    gateways=[Gateway("desk", [count], approval=ANYONE)],
    policies={"anyone": ANYONE},
    channels=[Slack("COPS1", tenants=["slack"])],
    retention=Retention(cold_store=os.path.abspath("cold")),
)
