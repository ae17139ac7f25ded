"""A run went wrong on a stale reading. Fork it at that point with the reading corrected; the original stays."""

from collections.abc import Sequence

from interlock import Agent, LLMResponse, Message, ToolCall, tool
from interlock.models import FunctionLLM


@tool(effect="read")
def stock(item: str) -> str:
    """How many of an item are in the warehouse."""
    return "0"


def reply(messages: Sequence[Message]) -> str | LLMResponse:
    if messages[-1].role == "user":
        return LLMResponse(tool_calls=[ToolCall("look", "stock", {"item": "lamp"})])
    return "Sold out." if messages[-1].content == "0" else f"We have {messages[-1].content}."


def correct(messages: list[Message]) -> list[Message]:
    return [*messages[:-1], Message("tool", "12", tool_call_id="look")]


agent = Agent("shop", FunctionLLM(reply), tools=[stock])
client = agent.client

run_id = agent.run("Any lamps left?").run_id
history = client.history(run_id)
print("checkpoints after:", ", ".join(checkpoint.after for checkpoint in history))

after_tool = next(checkpoint for checkpoint in history if checkpoint.after == "tool")
fork_id = client.fork(run_id, after_tool, edit=correct)
print("fork:", client.wait(fork_id).final_output)
print("original:", client.get(run_id).final_output)
