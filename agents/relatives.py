"""The tools by which one agent brings in another. Each `agent` here is an `AgentSpec`."""

from typing import Any

from interlock.agents.mcp.naming import LONGEST_NAME, plain_name
from interlock.agents.tools.tool import Tool
from interlock.schemas.codec import fingerprint


def _tool_name(prefix: str, agent: str) -> str:
    """Providers take only so many ASCII characters, and two agents' tools must not come out alike."""
    name = plain_name(prefix + agent)
    return (
        name
        if agent.isascii() and len(name) <= LONGEST_NAME
        else f"{name[: LONGEST_NAME - 9]}_{fingerprint(agent)[:8]}"
    )


class SubAgent(Tool):
    """Its function never runs: it only gives the tool its schema."""

    def __init__(self, agent: Any, **options: Any) -> None:
        options.setdefault("name", _tool_name("", agent.name))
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

    def __init__(self, to: Any, **options: Any) -> None:
        self.agent: Any = None if isinstance(to, str) else to
        self.to: str = to if isinstance(to, str) else to.name
        options.setdefault("name", _tool_name("transfer_to_", self.to))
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
