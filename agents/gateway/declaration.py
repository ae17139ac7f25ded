"""A gateway: the gates of an agent, for calls that other programs make."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from interlock.agents.by_scope import takes_deps
from interlock.agents.checks import check_number, check_wait
from interlock.agents.gateway.callers_tools import CallersTools
from interlock.agents.guardrail import Guardrail
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.policies import ApprovalPolicy, Policy, ToolEffect
from interlock.agents.relatives import SubAgent
from interlock.agents.spec import AgentSpec, Modelless
from interlock.agents.tools.tool import Tool, objection_to
from interlock.schemas.calls import Offer
from interlock.schemas.limits import MAX_HOLD_SECONDS
from interlock.schemas.messages import ToolCall
from interlock.schemas.scope import Scope

_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,63}")  # it is part of a URL
_ANY_EFFECT = Policy(allow_effects=list(ToolEffect))


class Gateway(Modelless):
    """Takes calls of its `tools`, and of tools that the caller holds. Unless a tool only reads, a person is asked.

    One MCP call is kept waiting for `hold` seconds. An approval, and a result that did not reach its caller, are kept
    for `lapse` seconds for the caller to come back.
    """

    asks_by_default = True

    def __init__(
        self,
        name: str,
        tools: Iterable[Tool | MCPTools | Callable[..., Any]] = (),
        *,
        approval: ApprovalPolicy | Callable[[Scope], Any] = ApprovalPolicy(),  # noqa: B008
        policy: Policy | Callable[[Scope], Any] = _ANY_EFFECT,
        tool_result_guardrails: Iterable[Guardrail] = (),
        allow_unchecked_files: bool = False,
        hold: float = 50,
        lapse: float = 3600,
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"a gateway's name is 1 to 64 ASCII letters, digits, '_' or '-', not {name!r:.80}")
        if isinstance(tools, str) or not isinstance(tools, Iterable):
            raise TypeError(f"Gateway.tools takes a list, not {tools!r:.80}")
        check_number("Gateway.hold", hold or 0)
        check_wait("Gateway.lapse", lapse or 0)
        if hold > MAX_HOLD_SECONDS:
            raise ValueError(f"Gateway.hold may be {MAX_HOLD_SECONDS:,} seconds at most")
        super().__init__(
            name,
            tools=[Tool(each) if callable(each) and not isinstance(each, Tool) else each for each in tools],
            approval=approval,
            policy=policy,
            tool_result_guardrails=tool_result_guardrails,
            allow_unchecked_files=allow_unchecked_files,
        )
        if any(isinstance(each, SubAgent) for each in self.own_tools.values()):
            raise ValueError("a gateway takes no sub-agent; submit runs to the agent itself")
        if callable(policy) and takes_deps(policy):
            raise TypeError("a gateway's policy function takes only the scope: `serve` calls it too, and has no deps")
        self.hold = hold
        self.lapse = lapse

    def call_in(self, text: str) -> ToolCall:
        return msgspec.json.decode(text, type=ToolCall)

    @cached_property
    def for_callers_tools(self) -> AgentSpec:
        """The same gates, with any name as a tool. So no caller's own tool can pass for one of the gateway's."""
        twin = Gateway(
            self.name, approval=self.approval, policy=self.policy, tool_result_guardrails=self.tool_result_guardrails
        )
        twin.toolbox.tools = CallersTools()
        return twin

    def offers(self) -> list[Offer]:
        return [
            Offer(
                name,
                each.description,
                each.spec.parameters,
                each.effect,
                each.scopes,
                each.also_denied_as,
                each.listed_as,
            )
            for name, each in self.tools.items()
        ]

    async def offered_to(self, scope: Scope, offers: Sequence[Offer]) -> list[Offer]:
        """Those that this caller's policy allows."""
        policy = await self.policy_for(scope)
        return [offer for offer in offers if objection_to(offer, policy) is None]
