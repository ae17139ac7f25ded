"""Which conversation a request or an answer goes to."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
from msgspec import Struct

from interlock.agents.mcp.naming import ToolNames
from interlock.agents.reach import brought_in_by
from interlock.agents.spec import AgentSpec, Modelless
from interlock.schemas.notices import NoticeKind
from interlock.schemas.requests import PendingAction
from interlock.schemas.scope import Scope

_FOR_ITS_THREAD = (NoticeKind.RUN_HELD, NoticeKind.RUN_RELEASED, NoticeKind.RUN_ENDED)


@dataclass(frozen=True)
class Route:
    """Sends to `channel` the requests that match every field that is given."""

    channel: str
    _: KW_ONLY
    tenant: str | None = None
    agent: str | None = None
    tool: str | None = None


class Place(Struct, frozen=True, omit_defaults=True):
    """A conversation, or one thread in it."""

    # The `Scope.app` of the runs that start here, and the key of their place in their metadata.
    # Callers of the HTTP API choose a session and metadata, but not `Scope.app`, so they cannot make the bot speak.
    app: ClassVar[str]

    channel: str
    thread: str | None = None

    @classmethod
    def of_run(cls, scope: Scope, metadata: Mapping[str, Any]) -> Self | None:
        """The thread that started a run. A fork keeps the metadata but not the session, and so stays out of it."""
        try:
            place = msgspec.convert(metadata.get(cls.app), cls)
        except msgspec.ValidationError:
            return None
        return place if (scope.app, scope.session) == (cls.app, place.session) else None

    @property
    def session(self) -> str:
        return f"{self.app}:{self.channel}:{self.thread}"


P = TypeVar("P", bound=Place)


@dataclass(frozen=True)
class Routing(ABC, Generic[P]):
    """One channel's share of an app."""

    channel: str
    routes: tuple[Route, ...]
    tenants: tuple[str, ...]
    agent: str | None
    server_tools: Mapping[str | None, Container[str]]  # what a route's `tool` stands for

    @abstractmethod
    def top_of(self, channel: str) -> P: ...

    def with_default_agent(self, agents: Mapping[str, AgentSpec]) -> Self:
        """If none is named, messages go to the only agent that no other brings in."""
        own = {name for name, agent in agents.items() if not isinstance(agent, Modelless)}
        top_level = own - {each.name for agent in agents.values() for each in brought_in_by(agent)}
        return replace(self, agent=top_level.pop()) if self.agent is None and len(top_level) == 1 else self

    def wants(self, kind: NoticeKind, scope: Scope, origin: P | None) -> bool:
        return scope.tenant in self.tenants and (kind not in _FOR_ITS_THREAD or origin is not None)

    def with_tools_of(self, agents: Mapping[str, AgentSpec]) -> Self:
        """Lets routes name the tools of MCP servers, which only a worker ever lists."""
        servers = [server for agent in agents.values() for server in agent.mcp_servers]
        own = {name for agent in agents.values() for name in agent.own_tools}
        named = {route.tool for route in self.routes if route.tool and servers}
        return replace(self, server_tools={name: ToolNames([name], servers, own) for name in named})

    def _matching(self, tenant: str, agents: tuple[str | None, ...], tool: str | None) -> list[Route]:
        return [
            route
            for route in self.routes
            if route.tenant in (None, tenant)
            and route.agent in (None, *agents)
            and (route.tool in (None, tool) or tool in self.server_tools.get(route.tool, ()))
        ]

    def channel_for(self, action: PendingAction) -> str:
        """After a handoff, a route that names either agent fits."""
        matching = self._matching(action.scope.tenant, (action.agent, action.speaker), action.tool_name)
        return matching[0].channel if matching else self.channel

    def place_for_progress(
        self, tenant: str, agents: tuple[str | None, ...], tool: str | None, card: P | None, origin: P | None
    ) -> P | None:
        """A tool with a route of its own reports only there, even if its plain question went to the origin."""
        matching = self._matching(tenant, agents, tool)
        if not any(route.tool for route in matching):
            return card or origin
        if card and card != origin:
            return card
        channel = matching[0].channel
        return origin if origin and origin.channel == channel else self.top_of(channel)

    def place_for(self, action: PendingAction, origin: P | None) -> P:
        """A plain question goes back to whoever asked. Anything that grants goes where its approvers look."""
        channel = self.channel_for(action)
        plain = action.question is not None and action.question.plain
        return origin if origin and (plain or origin.channel == channel) else self.top_of(channel)

    def addressee(self, channel: str) -> tuple[str, str | None]:
        """The tenant and the agent that a message in this conversation is for."""
        here = [route for route in self.routes if route.channel == channel]
        tenant = next((route.tenant for route in here if route.tenant), self.tenants[0])
        return tenant, next((route.agent for route in here if route.agent), self.agent)
