"""An agent for each kind of request. A run's input picks the tool and its arguments."""

import json
from dataclasses import dataclass
from typing import Literal

from interlock import Agent, App, ApprovalPolicy, Context, LLMResponse, ToolCall, tool
from tests.apps import forms
from tests.support import effects


@tool(requires_confirmation=True, approval=ApprovalPolicy(allow_always=True))
def scale(service: str, replicas: int, note: str = "") -> str:
    return json.dumps([service, replicas, note])


@tool(
    requires_confirmation=True,
    approval=ApprovalPolicy(approvers=["alice", "bob"], quorum=2, timeout=3600, message="Deploy to production?"),
    preview=lambda arguments: f"{arguments['service']}: 2.13.4 → {arguments['version']}\n12 pods restart, 3 at a time",
)
def deploy(service: str, version: str, regions: list[str]) -> str:
    return f"{service} {version} is live"


@tool(approval=ApprovalPolicy(approvers=["*"]))
def ping() -> str:
    return "pong"


@tool
def migrate(service: str, env: str = "staging") -> str:
    """Has no gate of its own, so that rules can give it one."""
    return f"{service} migrated on {env}"


@tool(timeout=0.05)
def charge() -> str:
    effects.hold_until_released("charge")
    return "late"


@dataclass
class Window:
    day: Literal["saturday", "sunday"]
    hours: int
    notify: bool = False


@tool(interactive=True)
async def ask(ctx: Context, form: str, text: str = "") -> str:
    questions = {
        "input": lambda: ctx.input("When is the maintenance window?", type=Window),
        "select": lambda: ctx.select("Which region goes first?", ["eu", "us"], recommendation="eu"),
        "secret": lambda: ctx.secret("Paste the registry's key."),
        "review": lambda: ctx.review(text),
        "authorize": lambda: ctx.authorize("Drop the old index?", reason="It is unused."),
        "interrupt": lambda: ctx.interrupt({"need": "a list"}),
    }
    return repr(await questions[form]())


@tool(interactive=True)
async def discuss(ctx: Context, text: str) -> str:
    await ctx.progress(text)
    await ctx.select(text, ["❤️ Yes", "No"])
    return text


class Obedient:
    """Makes the calls that the input names, and answers with the last result."""

    async def chat(self, messages, *, tools=()):
        if messages[-1].role == "tool":
            return LLMResponse(content=messages[-1].content)
        named = json.loads(messages[-1].content)
        return LLMResponse(tool_calls=[ToolCall(f"c{n}", *named[n : n + 2]) for n in range(0, len(named), 2)])


app = App(
    [
        Agent("ops", Obedient(), tools=[scale, deploy, charge, ask, ping, migrate, discuss]),
        Agent("careful", Obedient(), tools=[ask], interrupt_before=["tool"]),
        Agent("clerk", Obedient(), tools=forms.TOOLS),
    ],
    namespace=effects.NAMESPACE,
)
