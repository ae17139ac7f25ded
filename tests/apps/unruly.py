"""Async tools that do to the event loop what they should not. A run's input names the tool to call."""

import asyncio
import os
import sys

from interlock import Agent, App, LLMResponse, tool
from interlock.models import FunctionLLM, Limited
from interlock.schemas import limits
from interlock.testing import ScriptedLLM
from tests.support import effects

limits.TOOL_TIMEOUT = float(os.environ.get("TEST_LONGEST_STALL", limits.TOOL_TIMEOUT))


async def block():
    effects.record("block")
    effects.hold_until_released("block")


async def wait_for_release(name):
    effects.record(name)
    await asyncio.to_thread(effects.hold_until_released, name)
    return "done"


@tool
async def report() -> str:
    await asyncio.gather(block())
    return "reported"


@tool
async def pay() -> str:
    return await wait_for_release("pay")


@tool
async def cancel_everything() -> str:
    effects.record("cancel_everything")
    for task in asyncio.all_tasks():
        task.cancel()
    return "cancelled"


async def leave():
    sys.exit(2)


async def interrupt():
    raise KeyboardInterrupt


@tool
async def exit_in_wait_for() -> str:
    return await asyncio.wait_for(leave(), 30)


@tool
async def interrupt_in_gather() -> str:
    return await asyncio.gather(interrupt())


@tool
async def exit_in_task_group() -> str:
    async with asyncio.TaskGroup() as group:
        group.create_task(leave())
    return "went on"


@tool
async def stop_in_callbacks() -> str:
    loop = asyncio.get_running_loop()
    last = loop.create_future()
    loop.call_soon(sys.exit)
    loop.call_soon(loop.stop)
    loop.call_later(0.001, sys.exit)
    loop.call_later(0.002, last.set_result, "went on")
    return await last


async def obey(messages):
    if messages[-1].role == "tool":
        return LLMResponse(content=messages[-1].content)
    return ScriptedLLM.tool_call(messages[-1].content, {})


async def think(messages):
    return await wait_for_release("think")


tools = [report, pay, cancel_everything, exit_in_wait_for, interrupt_in_gather, exit_in_task_group, stop_in_callbacks]
app = App(
    [
        Agent("ops", FunctionLLM(obey), tools=tools),
        Agent("thinker", Limited(FunctionLLM(think), name="key", max_concurrent=1)),
    ],
    namespace=effects.NAMESPACE,
)
