"""The tools by which one agent brings in another."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from interlock.agents.mcp.naming import LONGEST_NAME, plain_name
from interlock.agents.tools.tool import Tool

if TYPE_CHECKING:
    from interlock.agents.spec import AgentSpec


class SubAgent(Tool):
    """Its function never runs: it only gives the tool its schema."""

    def __init__(self, agent: "AgentSpec", **options: Any) -> None:
        options.setdefault("name", re.sub(r"[^\w-]", "_", agent.name))
        super().__init__(_delegate, **options)
        self.agent = agent
        if self.middleware or self.exclusive:
            raise ValueError("a sub-agent takes neither middleware nor exclusive; put them on its own tools")

    @property
    def has_fixed_gates(self) -> bool:
        return False


def _delegate(input: str) -> None:
    """Hands a task to another agent.

    Args:
        input: The task, with everything needed to do it.
    """
    raise TypeError("a sub-agent runs only as a call of another agent; to run it alone, use its own `run`")


class Handoff(Tool):
    """Its start is all there is to it. `agent` is None where only the name was given."""

    def __init__(self, to: "AgentSpec | str", **options: Any) -> None:
        self.agent: AgentSpec | None = None if isinstance(to, str) else to
        self.to = to if isinstance(to, str) else to.name
        options.setdefault("name", f"transfer_to_{plain_name(self.to)}"[:LONGEST_NAME])
        options.setdefault("description", f"Hand the conversation to the agent {self.to}, which answers from then on.")
        options.setdefault("idempotent", True)
        super().__init__(_hand_off, **options)
        self.identity = f"{self.identity} to {self.to}"
        if self.middleware or self.exclusive:
            raise ValueError("a handoff takes neither middleware nor exclusive")

    @property
    def has_fixed_gates(self) -> bool:
        return False


def _hand_off() -> None:
    raise TypeError("a handoff happens only as a call of an agent")


def with_sub_agents(agents: Iterable["AgentSpec"]) -> dict[str, "AgentSpec"]:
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
    return found


def brought_in_by(agent: "AgentSpec") -> list["AgentSpec"]:
    return [tool.agent for tool in agent.own_tools.values() if isinstance(tool, SubAgent | Handoff) and tool.agent]


def reached_by_handoffs(first: "AgentSpec", agents: Mapping[str, "AgentSpec"]) -> list[str]:
    reached = [first.name]
    for name in reached:
        reached += {each.to for each in agents[name].handoffs}.difference(reached)
    return reached[1:]
