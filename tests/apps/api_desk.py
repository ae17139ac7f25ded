from interlock import Agent, App, ApprovalPolicy, tool
from interlock.channels import Channel
from interlock.testing import ScriptedLLM
from tests.support import effects


@tool(requires_confirmation=True)
def deploy(service: str) -> str:
    effects.record(f"deploy {service}")
    return f"{service} deployed"


class Signed(Channel):
    """Takes the requests that carry its name as their signature."""

    def __init__(self, signature):
        self.signature = signature

    @property
    def name(self):
        return self.signature

    def wants(self, kind, **_):
        return False

    async def deliver(self, notice, notes):
        raise AssertionError("it wants nothing")

    async def handle_http(self, body, headers):
        if headers.get("x-signature") != self.signature:
            return 401, {}, b""
        return 200, {"Content-Type": "application/json", "X-Taken-By": self.name}, body

    async def aclose(self):
        effects.record(f"closed {self.name}")


def deployer(name, **options):
    llm = ScriptedLLM([ScriptedLLM.tool_call("deploy", {"service": "api"}), "done"])
    return Agent(name, llm, tools=[deploy], **options)


app = App(
    [
        Agent("echo", ScriptedLLM(["hello"])),
        deployer("ops", on_busy="reject"),
        deployer("pair", approval=ApprovalPolicy(approvers=["*"], quorum=2)),
        deployer("hasty", approval=ApprovalPolicy(timeout=0.05)),
    ],
    namespace=effects.NAMESPACE,
    channels=[Signed("first"), Signed("second")],
)
