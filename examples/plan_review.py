"""A person reads each plan before any of it runs. They turn down the first, and the model makes another."""

from interlock import Agent, LLMResponse, Reject, ToolCall, tool
from interlock.testing import ScriptedLLM


@tool
def back_up(table: str) -> str:
    """Copy a table to cold storage."""
    print(f"backed up {table}")
    return "ok"


@tool
def drop(table: str) -> str:
    """Drop a table."""
    print(f"dropped {table}")
    return "ok"


def plan(*names: str) -> LLMResponse:
    return LLMResponse(tool_calls=[ToolCall(name, name, {"table": "orders_2019"}) for name in names])


model = ScriptedLLM([plan("drop"), plan("back_up", "drop"), "The table is archived."])
agent = Agent("dba", model, tools=[back_up, drop], interrupt_before=["tool"])

result = agent.run("Get rid of orders_2019.")
while result.interrupt:
    steps = [step["tool"] for step in result.interrupt.pendings[0].arguments["plan"]]
    safe = steps[0] == "back_up"
    print(f"plan: {', '.join(steps)}: {'approved' if safe else 'rejected'}")
    result = agent.resume(safe or Reject("Back it up first."), scope=result.interrupt.scope, by="alice")
print(result.final_output)
