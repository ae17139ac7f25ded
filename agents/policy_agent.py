"""The built-in agent behind each of an app's named policies. It puts one request to people, and does nothing else."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from interlock.agents.policies import ApprovalPolicy
from interlock.agents.spec import AgentSpec, Modelless
from interlock.agents.tools.context import Context, ask_as_given
from interlock.agents.tools.tool import tool
from interlock.schemas.asks import POLICY_PREFIX, Ask, policy_of
from interlock.schemas.codec import as_json
from interlock.schemas.errors import HumanInputTimeoutError
from interlock.schemas.messages import ToolCall
from interlock.schemas.requests import Settled

_POLICY_NAME = re.compile(r"\w[\w.-]{0,49}")


def with_policies(agents: dict[str, AgentSpec], policies: Mapping[str, ApprovalPolicy] | None) -> dict[str, AgentSpec]:
    """The agents, and one more for each policy."""
    if taken := [name for name in agents if policy_of(name) is not None]:
        raise ValueError(f"names that start with {POLICY_PREFIX!r} are kept for App.policies; rename {taken[0]!r}")
    if policies is None:
        return agents
    if not isinstance(policies, Mapping) or not all(isinstance(each, ApprovalPolicy) for each in policies.values()):
        raise TypeError('App.policies takes a dict such as {"deploys": ApprovalPolicy(["alice"])}')
    for name in policies:
        if not isinstance(name, str) or not _POLICY_NAME.fullmatch(name):
            raise ValueError(f"a policy's name is 1 to 50 letters, digits, '_', '.' or '-', not {name!r:.80}")
    built = (_PolicyAgent(POLICY_PREFIX + name, tools=[_ask], approval=each) for name, each in policies.items())
    return agents | {agent.name: agent for agent in built}


@tool(name="ask", interactive=True, idempotent=True)
async def _ask(ctx: Context, prompt: str, question: dict[str, Any]) -> str:
    """Puts a request to people, and says how it closed."""
    ask = msgspec.convert({"prompt": prompt, "question": question}, Ask)
    try:
        return (await ask_as_given(ctx, ask.prompt, ask.question)).outcome.value
    except HumanInputTimeoutError:
        return Settled.EXPIRED.value


class _PolicyAgent(Modelless):
    def call_in(self, text: str) -> ToolCall:
        try:
            return ToolCall("ask", _ask.name, as_json(msgspec.json.decode(text, type=Ask)))
        except msgspec.DecodeError:
            raise ValueError("this is a policy, not an agent; use `interlock ask` or Client.ask") from None
