from interlock import Agent, App, tool
from interlock.testing import ScriptedLLM
from tests.support import effects


@tool(requires_confirmation=True)
def deploy(service: str) -> str:
    effects.record(f"deploy {service}")
    effects.hold_until_released("deploy")
    return f"{service} deployed"


llm = ScriptedLLM([ScriptedLLM.tool_call("deploy", {"service": "api"}), "done"])
app = App([Agent("ops", llm, tools=[deploy])], namespace=effects.NAMESPACE)
