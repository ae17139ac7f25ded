"""What an agent may do, how much it may spend, and who must agree."""

import re
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from interlock.agents.checks import check_callable, check_flag, check_number, check_wait, names
from interlock.schemas.run import Limits
from interlock.schemas.terms import Terms, all_of
from interlock.schemas.text import person_key

_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_WRITTEN = re.compile(rf"\s*(\d+)\s*(?:/|per)\s*({'|'.join(_PERIODS)})\s*", re.IGNORECASE)


class ToolEffect(StrEnum):
    """What a tool does to the world."""

    READ = "read"
    WRITE = "write"
    EXTERNAL = "external"

    @classmethod
    def parse(cls, field: str, effect: object) -> Self:
        try:
            return cls(str(effect).strip().lower())
        except ValueError:
            raise ValueError(f"{field} must be read, write or external, not {effect!r}") from None


@dataclass(frozen=True)
class Policy:
    """Which tools an agent may call, and which effects need approval."""

    allow_effects: Collection[str] = frozenset({"read"})
    granted_scopes: Collection[str] = ()
    allow_tools: Collection[str] | None = None
    deny_tools: Collection[str] = ()
    approval_effects: Collection[str] = frozenset({"write", "external"})

    def __post_init__(self) -> None:
        for field in fields(self):
            value, label = getattr(self, field.name), f"Policy.{field.name}"
            if value is None and field.name == "allow_tools":
                continue
            found = names(label, value)
            if field.name.endswith("_effects"):
                found = tuple(ToolEffect.parse(label, effect) for effect in found)
            object.__setattr__(self, field.name, frozenset(found))


@dataclass(frozen=True)
class RunPolicy:
    """What a run and its sub-agents may spend. `cancel()` is asked before each call, and True cancels the run."""

    max_llm_calls: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    deadline_seconds: float | None = None
    cancel: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        check_number("RunPolicy.max_llm_calls", self.max_llm_calls, whole=True)
        check_number("RunPolicy.max_tool_calls", self.max_tool_calls, whole=True, zero=True)
        check_number("RunPolicy.max_tokens", self.max_tokens, whole=True)
        check_number("RunPolicy.max_cost", self.max_cost)
        check_number("RunPolicy.deadline_seconds", self.deadline_seconds)
        check_callable("RunPolicy.cancel", self.cancel)

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.max_llm_calls, self.max_tool_calls, self.max_tokens, self.max_cost, self.deadline_seconds)

    def portable_limits(self) -> Limits:
        if self.cancel is not None:
            raise ValueError("RunPolicy.cancel cannot be sent to a worker; set it on the Agent, or use Client.cancel")
        return self.limits


@dataclass(frozen=True)
class ApprovalPolicy:
    """Who decides a request, and what happens while nobody does. Times are in seconds.

    With `approvers` unset only operators decide. With it set only those listed do, and not the run's own user unless
    `allow_self`. An approver is `"alice"`, `"group:sre"`, or `"*"` for any authenticated member of the tenant.
    Those in `break_glass` may override the others. A grant may last up to `max_grant`.
    With `fresh_sign_in`, all but a rejection must be made in the inbox, within so long of signing in.
    """

    approvers: Collection[str] | None = None
    quorum: int = 1
    _: KW_ONLY
    allow_self: bool = False
    timeout: float | None = None
    on_timeout: Literal["fail", "reject"] = "fail"
    remind_every: float | None = None
    escalate_after: float | None = None
    escalate_to: Collection[str] = ()
    allow_edit: bool = True
    allow_always: bool = False
    message: str | None = None
    denied_message: str | None = None
    break_glass: Collection[str] | None = None
    require_note: bool = False
    max_grant: float | None = None
    fresh_sign_in: float | None = None

    def __post_init__(self) -> None:
        for field in ("approvers", "escalate_to", "break_glass"):
            if (value := getattr(self, field)) is not None:
                found = dict.fromkeys(_approver(name) for name in names(f"ApprovalPolicy.{field}", value))
                object.__setattr__(self, field, tuple(found))
        check_number("ApprovalPolicy.quorum", self.quorum or 0, whole=True)
        for field in ("timeout", "remind_every", "escalate_after", "max_grant", "fresh_sign_in"):
            check_wait(f"ApprovalPolicy.{field}", getattr(self, field))
        for field in ("allow_self", "allow_edit", "allow_always", "require_note"):
            check_flag(f"ApprovalPolicy.{field}", getattr(self, field))
        for field in ("message", "denied_message"):
            if not isinstance(getattr(self, field), str | None):
                raise ValueError(f"ApprovalPolicy.{field} must be text")
        if problem := self._contradiction():
            raise ValueError(f"ApprovalPolicy.{problem}")

    @cached_property
    def terms(self) -> Terms:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        given["break_glass"] = self.break_glass or ()
        return Terms(**given)

    def _contradiction(self) -> str | None:
        if self.on_timeout not in ("fail", "reject"):
            return f"on_timeout must be 'fail' or 'reject', not {self.on_timeout!r}"
        if (self.escalate_after is None) != (not self.escalate_to):
            return "escalate_after and escalate_to go together; set both or neither"
        if self.escalate_after and self.timeout and self.escalate_after >= self.timeout:
            return "escalate_after must be shorter than timeout, or nobody is ever escalated to"
        if self.approvers is None:
            return "escalate_to needs approvers to escalate from" if self.escalate_to else None
        if not self.approvers:
            return "approvers is empty, so nobody could decide; use None to let operators decide"
        everyone = {*self.approvers, *self.escalate_to}
        if self.quorum > len(everyone) and not any(map(_is_many, everyone)):
            return f"quorum is {self.quorum}, but approvers lists only {len(everyone)}"
        return None


@dataclass(frozen=True, init=False, repr=False)
class AllOf(ApprovalPolicy):
    """Every one of these policies must be met, each by different people. Its own fields sum theirs up."""

    policies: tuple[ApprovalPolicy, ...] = ()

    def __init__(self, *policies: ApprovalPolicy) -> None:
        if not policies or not all(isinstance(each, ApprovalPolicy) for each in policies):
            raise TypeError('AllOf takes policies, as in AllOf(ApprovalPolicy(["group:sre"]), ApprovalPolicy(["ann"]))')
        terms = all_of([each.terms for each in policies])
        vars(self).update({field.name: getattr(terms, field.name) for field in fields(ApprovalPolicy)})
        vars(self).update(policies=policies, terms=terms)
        people = [set(part.admits(escalated=True) or "*") for part in terms.parts]
        if not any(map(_is_many, everyone := set().union(*people))):
            fits = [[place for place, some in enumerate(people) if name in some] for name in everyone]
            if sum(map(len, terms.seating(fits))) < terms.quorum:
                raise ValueError(f"AllOf needs {terms.quorum} different people, and its policies do not list so many")

    def __repr__(self) -> str:
        return f"AllOf({', '.join(map(repr, self.policies))})"


@dataclass(frozen=True)
class Deny:
    """What a gate function returns to refuse a call. The model reads the reason."""

    reason: str

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise ValueError(f"Deny takes a reason, not {self.reason!r:.80}")


def _is_many(approver: str) -> bool:
    return approver == "*" or approver.startswith("group:")


def _approver(name: str) -> str:
    kind, _, group = person_key(name).partition(":")
    return f"group:{group.strip()}" if kind.strip() == "group" and group else person_key(name)


class RateLimit(NamedTuple):
    """A number of times in a period."""

    times: int
    seconds: float

    @classmethod
    def parse(cls, field: str, given: object) -> Self:
        if isinstance(given, str) and (written := _WRITTEN.fullmatch(given)):
            given = int(written[1]), _PERIODS[written[2].lower()]
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise ValueError(f"{field} must look like '3/minute' or (3, 60), not {given!r}")
        check_number(f"{field}'s count", given[0] or 0, whole=True)
        check_number(f"{field}'s seconds", given[1] or 0)
        return cls(*given)
