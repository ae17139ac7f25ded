import asyncio

from interlock import Agent, App, tool
from interlock.channels import Channel
from interlock.testing import ScriptedLLM
from tests.support import effects


class Slow(Channel):
    async def deliver(self, notice, notes):
        effects.record(f"{notice.kind} {notice.id} {notes.setdefault('first', notice.kind.value)}")
        if notice.kind == "request.settled":
            await asyncio.to_thread(effects.hold_until_released, "notice")


@tool(requires_confirmation=True)
def deploy() -> str:
    return "deployed"


llm = ScriptedLLM([ScriptedLLM.tool_call("deploy", {}), "done"])
app = App([Agent("ops", llm, tools=[deploy])], namespace=effects.NAMESPACE, channels=[Slow()])
