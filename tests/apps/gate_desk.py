import os

from interlock import Agent, App, ApprovalPolicy, Gateway, tool
from interlock.actors.transitions import calls
from interlock.testing import ScriptedLLM
from tests.support import effects

calls.CALLERS_LEASE_MS = int(os.environ.get("TEST_CALLERS_LEASE_MS", calls.CALLERS_LEASE_MS))
ANN = ApprovalPolicy(["ann", "root"], max_grant=600)


@tool(requires_confirmation=True)
def deploy(service: str) -> str:
    effects.record(f"deploy {service}")
    return f"{service} deployed"


def deployer(name):
    return Agent(
        name, ScriptedLLM([ScriptedLLM.tool_call("deploy", {"service": name}), "done"]), tools=[deploy], approval=ANN
    )


app = App(
    [deployer("helper"), deployer("vault-agent")],
    gateways=[Gateway("support", [deploy], approval=ANN), Gateway("vault-gateway", [deploy], approval=ANN)],
    policies={"deploys": ANN, "vault-policy": ANN},
    namespace=effects.NAMESPACE,
)
