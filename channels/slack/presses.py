"""What a button carries. Cards outlive releases, so a verb or a field here never changes its meaning."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self

from msgspec import Struct

from interlock.channels.slack.blocks import LABEL_LENGTH, Block, worded
from interlock.schemas.codec import dumps, fingerprint
from interlock.schemas.requests import PendingAction


class Verb(StrEnum):
    APPROVE = "approve"
    ALWAYS = "always"
    GRANT = "grant"
    OVERRIDE = "override"
    CHOOSE = "choose"
    REJECT = "reject"
    EDIT = "edit"
    ANSWER = "answer"
    SHOW = "show"
    REVOKE = "revoke"
    OPEN = "open"
    APPROVE_ALL = "approve_all"
    REJECT_ALL = "reject_all"

    def asks_for_values(self, action: PendingAction) -> bool:
        return self is Verb.EDIT or (self is Verb.ANSWER and action.question is not None)


class Press(Struct, frozen=True, omit_defaults=True):
    """`choice` is a place in `choices_of`, since an option's id may be too long for Slack.

    For several requests, `calls` has their ids with their numbers on the card, and `digest` is their `joint_digest`.
    """

    verb: Verb
    request: str
    digest: str
    choice: int = 0
    calls: dict[str, int] = {}

    @classmethod
    def on(cls, action: PendingAction, verb: Verb, choice: int = 0) -> Self:
        return cls(verb, action.id, action.digest, choice)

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
