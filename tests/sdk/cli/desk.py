"""An app whose tool asks questions."""

from interlock import Agent, App, ApprovalPolicy, Context, tool
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM


@tool(interactive=True)
async def order(ctx: Context) -> str:
    """Take an order."""
    count = await ctx.input("How many?", type=int)
    size = await ctx.select("Which size?", [{"id": "s", "label": "Small"}, {"id": "l", "label": "Large"}])
    pin = await ctx.secret("Your PIN?")
    return f"{count + 1} {size} {len(pin)}"


@tool(requires_confirmation=True)
def ring() -> str:
    """Ring the bell."""
    return "rang"


def calling(name):
    return FunctionLLM(lambda said: said[-1].content if said[-1].role == "tool" else ScriptedLLM.tool_call(name, {}))


app = App(
    [
        Agent("echo", FunctionLLM(lambda messages: messages[-1].content)),
        Agent("waiter", calling("order"), tools=[order]),
        Agent("porter", calling("ring"), tools=[ring], approval=ApprovalPolicy(allow_always=True)),
    ]
)
