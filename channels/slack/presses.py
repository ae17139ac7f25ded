"""A press as a Block Kit button."""

from collections.abc import Iterable

from interlock.channels.messaging import presses
from interlock.channels.messaging.presses import Verb
from interlock.channels.slack.blocks import LABEL_LENGTH, Block, worded
from interlock.schemas.codec import dumps, fingerprint

__all__ = ["Press", "Verb", "joint_digest"]


class Press(presses.Press, frozen=True):
    def button(self, label: str, style: str | None = None) -> Block:
        return {
            "type": "button",
            "action_id": f"{self.verb}-{self.choice}",
            "text": worded(label, LABEL_LENGTH),
            "value": dumps(self),
        } | ({"style": style} if style else {})


def joint_digest(digests: Iterable[str]) -> str:
    """A button has no room for them all."""
    return fingerprint(*digests)
