"""The app that the workers serve. Each deploy changes its prompt, its tools and its gated tool's result."""

import asyncio
import json
import os
from pathlib import Path

from interlock import Agent, App, ApprovalPolicy, LLMResponse, Message, ModelError, ToolCall, tool
from interlock.channels.slack import Slack
from interlock.models import FunctionLLM
from ops.chaos_rig.chat import CHANNEL, SLACK_TENANT
from ops.chaos_rig.record import Fact, Record

FOLDER = Path(os.environ["CHAOS_FOLDER"])
VERSION = int(os.environ["CHAOS_VERSION"])
record = Record(FOLDER)


@tool(approval=ApprovalPolicy(approvers=["*"]))
async def pay(order: int, amount: int, seconds: float) -> str:
    record.add(Fact("started", order, amount))
    await asyncio.sleep(seconds)
    return f"paid by version {VERSION}"


@tool(effect="read")
async def balance() -> int:
    return VERSION


async def plan(messages: list[Message]) -> LLMResponse:
    await asyncio.sleep(0.05)
    if (FOLDER / "model-down").exists():
        raise ModelError("503 Service Unavailable", retryable=True)
    if messages[-1].role == "tool":
        return LLMResponse(content=messages[-1].content)
    return LLMResponse(tool_calls=[ToolCall("c0", "pay", json.loads(messages[-1].content))])


tools = [pay, balance] if VERSION % 2 else [pay]
agent = Agent("payer", FunctionLLM(plan), tools=tools, system_prompt=f"You are version {VERSION}.")
app = App([agent], channels=[Slack(CHANNEL, tenants=[SLACK_TENANT])])
