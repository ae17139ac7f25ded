"""Teams' conversation ids, and the routes and places that are made of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote

from interlock.channels.messaging import routing

_CONVERSATION = re.compile(r"19:[\w.=-]+@(?:thread\.\w+|unq\.gbl\.spaces)", re.ASCII)
_IN_THREAD = ";messageid="


def conversation_id(field: str, typed: object) -> str:
    """Teams shows people only a link, which has the id in it."""
    if found := isinstance(typed, str) and _CONVERSATION.search(unquote(typed)):
        return found[0]
    raise ValueError(
        f"{field} takes a channel's link, or an id such as 19:0123abcd@thread.tacv2, not {typed!r:.80}; "
        "choose Copy link in the channel's menu"
    )


@dataclass(frozen=True)
class Route(routing.Route):
    """Sends to `channel` the requests that match every field that is given. No `tenant` means the first."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channel", conversation_id("Route.channel", self.channel))


class Place(routing.Place, frozen=True):
    """Only a team's channels have threads."""

    app = "teams"

    @classmethod
    def of(cls, conversation: str) -> Self:
        channel, _, thread = conversation.partition(_IN_THREAD)
        return cls(channel, thread or None)

    @property
    def conversation(self) -> str:
        return self.channel + (_IN_THREAD + self.thread if self.thread else "")

    @property
    def session(self) -> str:
        return f"{self.app}:{self.conversation}"

    def under(self, message: str) -> Self:
        """Where the replies to a message of this place go."""
        threaded = self.channel.endswith(("@thread.tacv2", "@thread.skype"))
        return type(self)(self.channel, self.thread or message) if threaded else self


class Routing(routing.Routing[Place]):
    @classmethod
    def of(cls, channel: str, routes: Iterable[Route], tenants: tuple[str, ...], agent: str | None) -> Self:
        """What names no tenant is the first one's, so that no request falls through to another's conversation."""
        if not tenants:
            raise ValueError("Teams.tenants is empty, so it would serve nobody")
        given = tuple(routes)
        if not all(isinstance(route, Route) for route in given):
            raise TypeError("Teams.routes takes a list of interlock.channels.teams.Route")
        owned = tuple(replace(route, tenant=route.tenant or tenants[0]) for route in given)
        housed = {route.tenant for route in owned if route.agent is None and route.tool is None}
        if homeless := [tenant for tenant in tenants[1:] if tenant not in housed]:
            raise ValueError(
                f"Teams has no conversation for the tenant {homeless[0]!r}; add Route(..., tenant={homeless[0]!r})"
            )
        return cls(conversation_id("Teams.channel", channel), owned, tenants, agent, {})

    def top_of(self, channel: str) -> Place:
        return Place(channel)
