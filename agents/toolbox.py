"""An agent's tools: its own, and those that a worker has found on its MCP servers."""

from collections.abc import Iterable, Sequence

from interlock.agents.checks import each
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.policies import Policy
from interlock.agents.tools.tool import Tool
from interlock.schemas.messages import ToolSpec


class Toolbox:
    def __init__(self, listed: Sequence[object]) -> None:
        self.servers = tuple(dict.fromkeys(item for item in listed if isinstance(item, MCPTools)))
        self.own: dict[str, Tool] = {}
        own = [item for item in listed if not isinstance(item, MCPTools)]
        for tool in each("tools", own, Tool, "; decorate a function with @tool"):
            if self.own.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Agent.tools has two tools named {tool.name!r}")
        self.versions = {tool.version for tool in self.own.values()} | {server.identity for server in self.servers}
        self.listings: object = None  # the servers' lists that `tools` were made from
        self.takes_secrets = False
        self.offer(())

    def offer(self, discovered: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = self.own | {tool.name: tool for tool in discovered}
        self._last_offered: tuple[Policy | None, tuple[ToolSpec, ...]] = None, ()
        # Never taken back: a model may still call a tool that its server has just dropped.
        self.takes_secrets |= any(tool.has_secrets for tool in self.tools.values())

    def specs_under(self, policy: Policy) -> tuple[ToolSpec, ...]:
        last, specs = self._last_offered
        if last is not policy:
            specs = tuple(tool.spec for tool in self.tools.values() if tool.objection_of(policy) is None)
            self._last_offered = policy, specs
        return specs

    def has_version(self, version: str) -> bool:
        """A call that was stored without a version is anyone's."""
        return not version or version in self.versions
