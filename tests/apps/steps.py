from interlock import Agent, App, Context, tool
from interlock.testing import ScriptedLLM
from tests.support import effects


def charge():
    effects.record("charge")
    effects.hold_until_released("charge")


@tool(interactive=True, idempotent=True)
async def order(ctx: Context) -> str:
    await ctx.step("reserve", lambda: effects.record("reserve"))
    await ctx.step("charge", charge)
    return "ordered"


llm = ScriptedLLM([ScriptedLLM.tool_call("order", {}), "done"])
app = App([Agent("ops", llm, tools=[order])], namespace=effects.NAMESPACE)
