"""What can be seen to be wrong with an app's chat set-up before anything runs."""

from collections.abc import Iterator
from typing import Any

from interlock.agents.channel import Deployment
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.policies import ApprovalPolicy, Policy, ToolEffect
from interlock.agents.spec import AgentSpec
from interlock.agents.tools.tool import Tool
from interlock.channels.messaging.routing import Routing
from interlock.schemas.asks import policy_of
from interlock.schemas.errors import ConfigurationError


def check_app(deployment: Deployment, routing: Routing[Any], *, chat: str, everyone: str) -> None:
    agents = deployment.agents
    tools = {name for agent in agents.values() for name in agent.tools}
    named = [("agent", routing.agent, {name for name, agent in agents.items() if not isinstance(agent, Gateway)})]
    for route in routing.routes:
        named += [("tenant", route.tenant, set(routing.tenants)), ("agent", route.agent, set(agents))]
        routed = [agent for name, agent in agents.items() if route.agent in (None, name)]
        if not any(agent.mcp_servers or agent.tools_vary or isinstance(agent, Gateway) for agent in routed):
            named.append(("tool", route.tool, tools))
    for kind, name, known in named:
        if name is not None and name not in known:
            raise ConfigurationError(f"{chat} names the {kind} {name!r}, but serves only: {', '.join(sorted(known))}")
    for name, agent in agents.items():
        if (policy := policy_of(name)) and _lists_nobody(agent.approval):
            raise ConfigurationError(
                f"nobody in {chat} could decide under the policy {policy!r}; "
                f'give it approvers, where "*" means any member of {everyone}'
            )
    if unowned := [what for agent in agents.values() for what in _without_approvers(agent)]:
        raise ConfigurationError(
            f"nobody in {chat} could decide {', '.join(unowned)}; give the agent or the tool "
            f'approval=ApprovalPolicy(approvers=[...]), where "*" means any member of {everyone}'
        )


def _without_approvers(agent: AgentSpec) -> Iterator[str]:
    if agent.confirm or agent.hitl_hook:
        return
    if isinstance(agent, Gateway) and _lists_nobody(agent.approval):
        yield f"the calls of the gateway {agent.name}"
    for tool in agent.own_tools.values():
        if _may_wait(agent, tool) and _lists_nobody(tool.approval or agent.approval):
            yield f"{agent.name}'s tool {tool.name}"
    for server in agent.mcp_servers:
        if _lists_nobody(server.approval or agent.approval):
            yield f"{agent.name}'s calls to {server.label}"
    if (agent.interrupt_before or agent.interrupt_after) and _lists_nobody(agent.approval):
        yield f"{agent.name}'s breakpoints"


def _lists_nobody(approval: object) -> bool:
    return isinstance(approval, ApprovalPolicy) and approval.approvers is None


def _may_wait(agent: AgentSpec, tool: Tool) -> bool:
    effect, policy = tool.effect or ToolEffect.READ, agent.policy
    by_effect = isinstance(policy, Policy) and effect in policy.approval_effects and effect in policy.allow_effects
    confirms = tool.requires_confirmation or not tool.always_confirms_alike
    return bool(by_effect or confirms or tool.approval or tool.interactive)
