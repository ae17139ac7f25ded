"""Asks: requests that outside code opens under a named policy. Each is a run of that policy's built-in agent."""

from enum import StrEnum
from typing import Any, Self

import msgspec
from msgspec import Struct

from interlock.schemas.codec import canonical, encode
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.exact import exactly
from interlock.schemas.limits import MAX_ARGUMENTS_BYTES, check_nesting, check_size
from interlock.schemas.requests import Option, PendingAction, Question
from interlock.schemas.returnable import Returnable
from interlock.schemas.text import storable

POLICY_PREFIX = "policy."


def policy_of(agent: str) -> str | None:
    """The policy that an agent of this name stands for, if any."""
    return agent.removeprefix(POLICY_PREFIX) if agent.startswith(POLICY_PREFIX) else None


def known_policy(policy: str, known: list[str]) -> str:
    if not isinstance(policy, str) or policy.strip() not in known:
        fix = f"use one of: {', '.join(known)}" if known else "start a worker for an App that has policies={...}"
        raise StateError(f"there is no policy named {policy!r:.80}; {fix}", code=ErrorCode.UNKNOWN_POLICY)
    return policy.strip()


class Ask(Struct, frozen=True, forbid_unknown_fields=True):
    """All that people are shown."""

    prompt: str
    question: Question

    @classmethod
    def to_approve(cls, action: str, details: dict[str, Any] | None = None) -> Self:
        return cls._checked("the action", action, Question(form="authorize", details=_checked_details(details)))

    @classmethod
    def to_answer(cls, prompt: str, options: list[str] | None = None) -> Self:
        if not options:
            return cls._checked("the question", prompt, Question(form="input", schema={"type": "string"}))
        choices = list(dict.fromkeys(map(storable, options)))
        if not all(choice.strip() for choice in choices):
            raise ValueError("an option cannot be blank")
        offered = tuple(Option(choice, choice) for choice in choices)
        return cls._checked("the question", prompt, Question(form="select", schema={"enum": choices}, options=offered))

    @classmethod
    def _checked(cls, what: str, prompt: str, question: Question) -> Self:
        if not isinstance(prompt, str) or not prompt.strip():
            raise ValueError(f"{what} must be text that is not blank, not {prompt!r:.80}")
        ask = cls(storable(prompt), question)
        check_size("the request", len(encode(ask)), MAX_ARGUMENTS_BYTES)
        return ask

    def was_shown_as(self, action: PendingAction) -> bool:
        if action.question is None:
            return False
        return canonical(self) == canonical(Ask(action.prompt, msgspec.structs.replace(action.question, key="")))


class AskStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    ANSWERED = "answered"
    EXPIRED = "expired"  # the policy's timeout passed
    TIMED_OUT = "timed_out"  # the caller's did
    CANCELLED = "cancelled"
    FAILED = "failed"


class AskResult(Returnable, frozen=True, kw_only=True):
    """What became of an ask. True only when approved. `action` and `details` are as people saw them."""

    run_id: str
    policy: str
    status: AskStatus
    approved: bool = False
    by: tuple[str, ...] = ()
    channel: str | None = None
    note: str = ""
    request_id: str | None = None
    action: str | None = None
    details: dict[str, Any] | None = None
    answer: str | None = None

    def __bool__(self) -> bool:
        return self.approved

    def __str__(self) -> str:
        who = f" by {', '.join(self.by)}" if self.by else ""
        return self.status.replace("_", " ") + who + (f": {self.note}" if self.note else "")


def _checked_details(details: dict[str, Any] | None) -> dict[str, Any] | None:
    if details is None:
        return None
    if not isinstance(details, dict):
        raise TypeError(f"details must be a dict, not {type(details).__name__}")
    check_nesting("details", [details])
    try:
        return dict(exactly(details)) or None
    except (TypeError, ValueError) as error:
        raise ValueError(f"details must fit in JSON: {error}") from None
