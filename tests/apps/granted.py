from interlock import Agent, App, ApprovalPolicy, Context, Hook, tool
from tests.actors.rules.kit import Puppet
from tests.support import effects


@tool(approval=ApprovalPolicy(max_grant=600))
def deploy(ctx: Context, target: str) -> str:
    effects.record(f"deploy {target}")
    if target.startswith("slow"):
        effects.hold_until_released("deploy")
    return "deployed"


class Turnstile(Hook):
    """Holds a call after the gates have cleared it, and before its start."""

    def before_tool(self, name, parameters):
        if parameters["target"] != "first":
            effects.record(f"cleared {parameters['target']}")
            effects.hold_until_released("start")


app = App([Agent("ops", Puppet(), tools=[deploy], hooks=[Turnstile()])], namespace=effects.NAMESPACE)
