"""The scripted agent, in no app."""

import os
from collections.abc import Sequence

from interlock import Agent, CallableGuardrail, LLMResponse, Message, ToolCall, tool
from interlock.models import FunctionLLM

from .. import script


@tool(requires_confirmation=True)
async def release(job: int, service: str) -> str:
    """Release a service."""
    return script.release(job, service)


@tool
async def read(job: int, number: int) -> str:
    """Read a page."""
    return script.read(job, number)


async def model(messages: Sequence[Message]) -> LLMResponse:
    prompt = messages[0].content
    await script.think(prompt)
    move = script.reply(prompt, len(messages), messages[-1].content)
    if isinstance(move, str):
        return LLMResponse(content=move)
    return LLMResponse(tool_calls=[ToolCall(id=move.id, name=move.name, arguments=move.arguments)])


async def check_input(text: str) -> bool:
    return script.input_passes(text)


async def check_output(text: str) -> bool:
    return script.output_passes(text)


agent = Agent(
    "bench",
    FunctionLLM(model),
    tools=[release, read],
    input_guardrails=[CallableGuardrail(check_input, message="the input holds a password")],
    output_guardrails=[CallableGuardrail(check_output, message="the answer holds a password")],
    max_turns=int(os.environ["BENCH_TURNS"]) + 1,
)
