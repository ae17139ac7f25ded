"""The app that the workers serve. Each deploy changes its prompt and its results, and adds the tool that it pays by."""

import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path

from interlock import (
    Agent,
    App,
    ApprovalPolicy,
    Context,
    Gateway,
    LLMResponse,
    Message,
    ModelError,
    Retention,
    Secret,
    Tenant,
    ToolCall,
    tool,
)
from interlock.actors.transitions import calls, presence
from interlock.channels.slack import Slack
from interlock.models import FunctionLLM
from ops.chaos_rig.chat import CHANNEL, SLACK_TENANT
from ops.chaos_rig.leaks import secret_of
from ops.chaos_rig.record import BUSY_EVERY, CALLERS_LEASE, COLD_STORE, GATEWAY, Fact, Record

FOLDER = Path(os.environ["CHAOS_FOLDER"])
VERSION = int(os.environ["CHAOS_VERSION"])
record = Record(FOLDER)
calls.CALLERS_LEASE_MS = presence.CALLERS_LEASE_MS = round(CALLERS_LEASE * 1000)


async def report(ctx: Context, text: str, every: float) -> None:
    while True:
        await ctx.progress(text)
        await asyncio.sleep(every)


async def keep_busy(order: int, stop: Callable[[], bool] = lambda: False) -> None:
    while True:
        record.add(Fact("busy", order))
        await asyncio.sleep(BUSY_EVERY)
        if stop():
            return


async def pay(ctx: Context, order: int, amount: int, seconds: float, ticker: bool, card: Secret) -> str:
    # With any other card it is a payment that nobody approved.
    record.add(Fact("started", order, amount if card == secret_of(order) else -amount))
    ticking = asyncio.create_task(report(ctx, f"charging {card}", seconds / 10)) if ticker else None
    await asyncio.sleep(seconds)
    if ticking is not None:
        ticking.cancel()
    return f"version {VERSION} charged {card}"


async def pay_there(order: int, amount: int, seconds: float) -> str:
    record.add(Fact("started", order, amount))
    await asyncio.sleep(seconds)
    return "paid"


@tool(effect="read", timeout=0.1)
async def scan(ctx: Context) -> None:
    """Always times out."""
    await report(ctx, "scanning", 0.01)


@tool(effect="read")
async def watch(order: int) -> None:
    await keep_busy(order)


@tool
async def hold(ctx: Context, order: int) -> None:
    await keep_busy(order, lambda: ctx.cancelled)


async def plan(messages: list[Message]) -> LLMResponse:
    """Takes the steps that the input lists, one in each turn."""
    await asyncio.sleep(0.05)
    if (FOLDER / "model-down").exists():
        raise ModelError("503 Service Unavailable", retryable=True)
    if messages[-1].role == "assistant":
        raise ModelError("400 a tool call has no result")
    steps = json.loads(next(message.content for message in messages if message.role == "user"))
    turn = sum(message.role == "assistant" for message in messages)
    if turn == len(steps):
        return LLMResponse(content=messages[-1].content)
    name, arguments = steps[turn]
    if name == "think":
        await keep_busy(arguments["order"])
    if name == "pay":
        name, arguments = f"pay_{VERSION}", arguments | {"card": secret_of(arguments["order"])}
    return LLMResponse(tool_calls=[ToolCall(f"c{turn}", name, arguments)])


payments = [tool(name=f"pay_{n + 1}", approval=ApprovalPolicy(approvers=["*"]))(pay) for n in range(VERSION)]
tools = [*payments, scan, watch, hold]
agent = Agent("payer", FunctionLLM(plan), tools=tools, system_prompt=f"You are version {VERSION}.")
gateway = Gateway(GATEWAY, [pay_there], approval=ApprovalPolicy(approvers=["*"]), hold=2)
app = App(
    [agent],
    gateways=[gateway],
    channels=[Slack(CHANNEL, tenants=[SLACK_TENANT])],
    tenants={"tenant-9": Tenant(shards=3)},
    retention=Retention(cold_store=FOLDER / COLD_STORE, cold_after=4),
)
