"""A tool that asks three questions. Its first step runs once, although the tool is entered four times."""

from interlock import Agent, Answer, Approve, Context, tool
from interlock.testing import ScriptedLLM


@tool(interactive=True)
async def release(ctx: Context, version: str) -> str:
    """Build a version and roll it out."""
    await ctx.step("build", lambda: print(f"building {version}"))
    region = await ctx.select("Which region?", ["eu", "us"], recommendation="eu")
    replicas = await ctx.input("How many replicas?", type=int)
    if not await ctx.authorize(f"Roll out to {replicas} replicas in {region}?", reason="It serves customers."):
        return "not released"
    await ctx.step("roll out", lambda: print(f"rolling out {version} to {replicas} replicas in {region}"))
    return "released"


llm = ScriptedLLM([ScriptedLLM.tool_call("release", {"version": "2.1"}), "The release is done."])
agent = Agent("releases", llm, tools=[release])

if __name__ == "__main__":
    result = agent.run("Release 2.1")
    for decision in (Answer("eu"), Answer(3), Approve()):
        assert result.interrupt is not None
        print(result.interrupt.pendings[0].prompt, decision)
        result = agent.resume(decision, scope=result.interrupt.scope)
    print(result.final_output)
