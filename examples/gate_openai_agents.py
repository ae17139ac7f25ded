"""An OpenAI Agents SDK tool that people approve through Interlock. Needs `pip install openai-agents`.

Its model is scripted, so it needs no API key. The checkout's own agents/ folder hides the SDK's `agents` package when
the checkout is on `sys.path`, so run this as a file and not with `python -m`.
In your program, `gate = Gate("support")` reads INTERLOCK_URL and INTERLOCK_TOKEN.
"""

import asyncio
import json
import time
import uuid
from typing import Any

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from interlock import ApprovalPolicy, Client, Gateway, Reject
from interlock.gate import Gate
from interlock.testing.gating import gate_in_memory


@function_tool
def refund(amount: int) -> str:
    """Refund a customer."""
    return f"refunded {amount}"  # your payment goes here


class Scripted(Model):
    """Asks for a refund of the amount in the message, then repeats the tool's result."""

    async def get_response(self, system_instructions: Any, input: Any, *args: Any, **kwargs: Any) -> ModelResponse:
        last = input[-1]
        reply: Any
        if last.get("type") == "function_call_output":
            text = ResponseOutputText(type="output_text", text=last["output"], annotations=[])
            reply = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
        else:
            arguments = json.dumps({"amount": int(last["content"].split()[-1])})
            reply = ResponseFunctionToolCall(
                type="function_call", call_id=uuid.uuid4().hex, name="refund", arguments=arguments
            )
        return ModelResponse(output=[reply], usage=Usage(), response_id=None)

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("this example does not stream")


def play_alice(client: Client) -> None:
    """Stands in for a person in Slack or the inbox."""
    for decision in (True, Reject("too much")):
        while not (waiting := client.pending()):
            time.sleep(0.02)
        client.decide(waiting[0].id, decision, by="alice")


async def converse(gate: Gate) -> None:
    agent = Agent(name="support", model=Scripted(), tools=gate.openai_agents([refund]))
    for amount in (40, 4000):
        result = await Runner.run(agent, f"refund {amount}", run_config=RunConfig(tracing_disabled=True))
        print(result.final_output)


async def main(gate: Gate, client: Client) -> None:
    await asyncio.gather(converse(gate), asyncio.to_thread(play_alice, client))


if __name__ == "__main__":
    with gate_in_memory(Gateway("support", approval=ApprovalPolicy(["alice"]))) as (gate, client):
        asyncio.run(main(gate, client))
