"""The app that the command-line tests serve. Its tools leave files in the current folder."""

import time
from pathlib import Path

from interlock import Agent, App, ApprovalPolicy, CallableGuardrail, tool
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM


@tool(requires_confirmation=True)
def restart(service: str) -> str:
    """Restart a service."""
    with Path("restarted").open("a") as log:
        log.write(f"{service}\n")
    return f"{service} restarted"


@tool
def hold(service: str) -> str:
    """Work until a file named release appears."""
    Path("holding").touch()
    while not Path("release").exists():
        time.sleep(0.02)
    return "released"


def calling(name):
    def plan(messages):
        last = messages[-1]
        return last.content if last.role == "tool" else ScriptedLLM.tool_call(name, {"service": last.content})

    return FunctionLLM(plan)


polite = CallableGuardrail(lambda text: "rude" not in text, message="be polite")
agents = [
    Agent("echo", FunctionLLM(lambda messages: messages[-1].content), input_guardrails=[polite]),
    Agent("ops", calling("restart"), tools=[restart]),
    Agent("pair", calling("restart"), tools=[restart], approval=ApprovalPolicy(approvers=["ann", "bo"], quorum=2)),
    Agent("slow", calling("hold"), tools=[hold]),
    Agent("mirror", FunctionLLM(lambda messages: messages[-1].content)),
]
app = App(agents)
elsewhere = App([Agent("echo", FunctionLLM(lambda messages: "from elsewhere"))], namespace="elsewhere")
