"""Which agents an agent can bring in."""

from collections.abc import Iterable, Mapping

from interlock.agents.relatives import Handoff, SubAgent
from interlock.agents.spec import AgentSpec


def with_sub_agents(agents: Iterable[AgentSpec]) -> dict[str, AgentSpec]:
    """The agents and all that they bring in, by name."""
    found: dict[str, AgentSpec] = {}
    waiting = list(agents)
    for agent in waiting:
        if agent.name not in found:
            waiting += brought_in_by(agent)
        if found.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"there are two agents named {agent.name!r}")
    for agent in found.values():
        for handoff in agent.handoffs:
            if handoff.to not in found or not found[handoff.to].has_model:
                raise ValueError(f"{agent.name} hands off to {handoff.to!r}, which is not one of the app's agents")
    for agent in found.values():
        together = [agent, *(found[name] for name in reached_by_handoffs(agent, found))]
        if agent.handoffs and any(each.toolbox.takes_secrets for each in together):
            for each in together:
                each.beside_secrets = True
    return found


def brought_in_by(agent: AgentSpec) -> list[AgentSpec]:
    tools = agent.own_tools.values()
    return [*agent.sub_agents, *(tool.agent for tool in tools if isinstance(tool, SubAgent | Handoff) and tool.agent)]


def reached_by_handoffs(first: AgentSpec, agents: Mapping[str, AgentSpec]) -> list[str]:
    reached = [first.name]
    for name in reached:
        reached += {each.to for each in agents[name].handoffs}.difference(reached)
    return reached[1:]
