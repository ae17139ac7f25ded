"""Agents for end users. All that an end user must not see holds the word INSIDE."""

import asyncio
import json
import queue

from interlock import (
    Agent,
    ApprovalPolicy,
    CallableGuardrail,
    Context,
    LLMResponse,
    ModelError,
    Person,
    ToolCall,
    ToolResponse,
    Usage,
    tool,
)
from interlock.models import FunctionLLM
from interlock.testing import ScriptedLLM
from tests.support.files import PDF
from tests.support.kit import PATIENCE

PEOPLE = {"vip": Person(groups=["trusted"])}
BY_USER = {"approvers": ["*"], "allow_self": True}
COST = 0.4321
ran = []
heard = []
keys = queue.Queue()


@tool
async def look_up(ctx: Context, query: str) -> ToolResponse:
    await ctx.progress("INSIDE progress")
    return ToolResponse("INSIDE result", data={"row": "INSIDE data"}, files=[PDF])


@tool
def crash() -> str:
    raise RuntimeError("INSIDE traceback")


def gated(name, **policy):
    def act(amount: int) -> str:
        ran.append((name, amount))
        return "INSIDE receipt"

    return tool(name=name, requires_confirmation=True, approval=ApprovalPolicy(**policy))(act)


@tool(interactive=True)
async def ship(ctx: Context, note: str = "") -> str:
    ran.append(("ship", await ctx.input("How many?", type=int)))
    return "INSIDE label"


def plan(messages):
    """An input that is a JSON list names the calls to make. The model gives each turn the same call ids."""
    heard[:] = messages
    last, more = messages[-1], {"usage": Usage(total_tokens=9, cost=COST), "opaque": {"reasoning": "INSIDE thought"}}
    if last.content == "fail" or (last.role == "tool" and ran[-1:] == [("pay", 13)]):
        raise ModelError("INSIDE provider error")
    if last.role == "user" and last.content.startswith("["):
        made = [ToolCall(f"call_{n}", *call) for n, call in enumerate(json.loads(last.content))]
        return LLMResponse(tool_calls=made, **more)
    return LLMResponse(content="Done 🎉" if last.role == "tool" else f"You said {last.content}", **more)


class Typist:
    """Streams what the test puts into `keys`, up to None. An error among them fails the call."""

    async def chat(self, messages, *, tools):
        raise AssertionError("it only streams")

    async def stream(self, messages, *, tools):
        while (piece := await asyncio.to_thread(keys.get, timeout=PATIENCE)) is not None:
            if isinstance(piece, Exception):
                raise piece
            yield piece


def agents():
    pay = gated("pay", **BY_USER)
    clerk = Agent("clerk", ScriptedLLM([ScriptedLLM.tool_call("pay", {"amount": 3}), "INSIDE report"]), tools=[pay])
    tools = [
        *(look_up, crash, ship, pay, clerk.as_tool("Pays.")),
        gated("refund", approvers=["inside-boss"], message="INSIDE message"),
        gated("wipe"),
        gated("anyone_else", approvers=["*"]),
        gated("perk", approvers=["group:trusted"], allow_self=True),
        gated("joint", approvers=["*", "inside-boss"], allow_self=True, quorum=2),
        gated("hasty", **BY_USER, timeout=0.05),
    ]
    polite = CallableGuardrail(lambda text: "rude" not in text, message="INSIDE reason")
    return [
        Agent("shop", FunctionLLM(plan), tools=tools, system_prompt="INSIDE prompt", input_guardrails=[polite],
              allow_unchecked_files=True),
        Agent("typist", Typist()),
        Agent("stepwise", FunctionLLM(plan), interrupt_after=["model"], approval=ApprovalPolicy(**BY_USER)),
    ]  # fmt: skip
