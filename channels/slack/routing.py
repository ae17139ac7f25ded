"""Slack's ids, and the routes and places that are made of them."""

import re
from dataclasses import dataclass

from interlock.channels.messaging import routing
from interlock.schemas.text import unquoted

METADATA_KEY = SCOPE_APP = "slack"


def slack_id(field: str, typed: object, *, starts: str, hint: str) -> str:
    found = unquoted(typed).upper() if isinstance(typed, str) else ""
    if not re.fullmatch(f"[{starts}][A-Z]*[0-9][A-Z0-9]*", found):
        raise ValueError(f"{field} takes an id such as {starts[0]}0123ABCD, not {typed!r:.80}; {hint}")
    return found


def channel_id(field: str, typed: object) -> str:
    return slack_id(field, typed, starts="CGDUW", hint="Slack shows it at the foot of the channel's About tab")


@dataclass(frozen=True)
class Route(routing.Route):
    """Sends to `channel` the requests that match every field that is given."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channel", channel_id("Route.channel", self.channel))


class Place(routing.Place, frozen=True):
    app = SCOPE_APP


class Routing(routing.Routing[Place]):
    def top_of(self, channel: str) -> Place:
        return Place(channel)
