"""An agent of the OpenAI Agents SDK. Each line in is a call for its model to make; each line out, what it then read."""

import asyncio
import enum
import json
import sys

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic import BaseModel, SecretStr

from interlock.gate import Gate

ran = []


class Currency(enum.Enum):
    EUR = "EUR"
    USD = "USD"


@function_tool(timeout=0.5, failure_error_function=lambda context, error: f"sorry: {type(error).__name__}")
async def refund(context: ToolContext, cents: int, pin: SecretStr, currency: Currency = Currency.EUR) -> str:
    if 1 / cents < 0:
        await asyncio.Event().wait()
    ran.append([cents, currency.name, pin.get_secret_value(), context.tool_call_id])
    return f"refunded {cents} with {pin.get_secret_value()}"


class Receipt(BaseModel):
    cents: int


@function_tool(output_type=Receipt)
def charge(cents: int) -> Receipt:
    return Receipt(cents=cents)


class Scripted(Model):
    async def get_response(self, system_instructions, input, *args, **kwargs):
        if len(input) == 1:
            call_id, arguments = json.loads(input[0]["content"])
            reply = ResponseFunctionToolCall(
                type="function_call",
                call_id=call_id,
                name="refund" if "pin" in arguments else "charge",
                arguments=json.dumps(arguments),
            )
        else:
            text = ResponseOutputText(type="output_text", text=input[-1]["output"], annotations=[])
            reply = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
        return ModelResponse(output=[reply], usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


if __name__ == "__main__":
    agent = Agent(name="support", model=Scripted(), tools=Gate("support").openai_agents([refund, charge]))
    for line in sys.stdin:
        result = asyncio.run(Runner.run(agent, line, run_config=RunConfig(tracing_disabled=True)))
        print(json.dumps([result.final_output, ran]), flush=True)
