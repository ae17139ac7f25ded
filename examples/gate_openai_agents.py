"""An OpenAI Agents SDK tool that people approve through Interlock. Needs `pip install openai-agents`.

Its model is scripted, so it needs no API key. The checkout's own agents/ folder hides the SDK's `agents` package when
the checkout is on `sys.path`, so run this as a file and not with `python -m`.
"""

import asyncio
import json
from typing import Any

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from interlock import App, ApprovalPolicy, AsyncClient, Reject


@function_tool(needs_approval=True)
def refund(amount: int) -> str:
    """Refund a customer."""
    return f"refunded {amount}"  # your payment goes here


async def run(client: AsyncClient, agent: Agent, message: str) -> str:
    config = RunConfig(tracing_disabled=True)
    turn = await Runner.run(agent, message, run_config=config)
    while turn.interruptions:
        state = turn.to_state()
        for call in turn.interruptions:
            result = await client.ask("refunds", f"Run {call.name}", details=json.loads(call.arguments or "{}"))
            if result.approved:
                state.approve(call)
            else:
                state.reject(call, rejection_message=str(result))
        turn = await Runner.run(agent, state, run_config=config)
    return str(turn.final_output)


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
            reply = ResponseFunctionToolCall(type="function_call", call_id="c", name="refund", arguments=arguments)
        return ModelResponse(output=[reply], usage=Usage(), response_id=None)

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("this example does not stream")


async def play_alice(client: AsyncClient) -> None:
    """Stands in for a person in Slack or the inbox."""
    for decision in (True, Reject("too much")):
        while not (waiting := await client.pending()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await client.decide(waiting[0].id, decision, by="alice")


async def main(url: str) -> None:
    agent = Agent(name="support", model=Scripted(), tools=[refund])
    async with AsyncClient(url) as client, asyncio.TaskGroup() as tasks:
        tasks.create_task(play_alice(client))
        for amount in (40, 4000):
            print(await run(client, agent, f"refund {amount}"))


if __name__ == "__main__":
    url = "memory://gate-openai-agents"
    with App(policies={"refunds": ApprovalPolicy(["alice"])}, redis_url=url).worker():
        asyncio.run(main(url))
