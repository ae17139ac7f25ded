from interlock import Agent, App, Context, tool
from interlock.testing import ScriptedLLM
from tests.support import effects


@tool(exclusive=lambda arguments: "production")
def deploy(ctx: Context) -> str:
    effects.record(ctx.run_id)
    effects.hold_until_released("deploy")
    return "deployed"


llm = ScriptedLLM([ScriptedLLM.tool_call("deploy", {}), "done"])
app = App([Agent("ops", llm, tools=[deploy])], namespace=effects.NAMESPACE)
