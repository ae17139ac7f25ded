"""Decisions: what a person says, the queue message that carries it, and the receipt that comes back."""

import math
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, structs

from interlock.schemas.returnable import Returnable
from interlock.schemas.text import person_key

Verdict = Literal["approve", "reject", "answer"]
_MOST_USES = 10**9


class Grant(Struct, frozen=True):
    """An approval given ahead, for this tool and requester: of calls that fit `when`, or else of the same arguments."""

    seconds: float
    uses: int | None = None
    when: str | None = None

    def __post_init__(self) -> None:
        _require(self.seconds, int | float, "Grant.seconds must be a number")
        _require(self.uses, int | None, "Grant.uses must be a whole number")
        _require(self.when, str | None, "Grant.when must be text")
        if isinstance(self.seconds, bool) or not 0 < self.seconds < math.inf:
            raise ValueError(f"Grant.seconds must be above 0, not {self.seconds!r}")
        if self.uses is not None and (isinstance(self.uses, bool) or not 0 < self.uses <= _MOST_USES):
            raise ValueError(f"Grant.uses must be from 1 to {_MOST_USES:,}, or None, not {self.uses!r}")


class Approve(Struct, frozen=True):
    """Yes. `arguments` replaces the call's arguments whole. For an in-doubt call: run it again.

    With `override`, someone on the policy's `break_glass` list settles the request alone.
    """

    arguments: dict[str, Any] | None = None
    always: bool = False
    note: str = ""
    override: bool = False
    grant: Grant | None = None

    def __post_init__(self) -> None:
        _require(self.override, bool, "Approve.override must be a bool")
        _require(self.grant, Grant | None, "Approve.grant must be a Grant")
        _require(self.arguments, dict | None, "Approve.arguments must be a dict")
        _require(self.always, bool, "Approve.always must be a bool")
        _require(self.note, str, "Approve.note must be text")


class Reject(Struct, frozen=True):
    """No. The model reads the reason. For an in-doubt call: give it up."""

    reason: str = ""

    def __post_init__(self) -> None:
        _require(self.reason, str, "Reject.reason must be text")


class Answer(Struct, frozen=True):
    """The answer to a question. For an in-doubt call: record this as its result."""

    value: Any


Decision = Approve | Reject | Answer


def _require(value: object, kind: Any, rule: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{rule}, not {type(value).__name__}")


def as_decision(decision: object) -> Decision:
    """Only a real bool or a decision object is a decision: `1`, `"false"` and `None` are not."""
    if isinstance(decision, bool):
        return Approve() if decision else Reject()
    if isinstance(decision, Decision):
        return decision
    raise TypeError(f"a decision is True, False, Approve(), Reject() or Answer(), not {type(decision).__name__}")


# Under sign-in: a provider's account that is not listed in `people`, or a listed person who has no account.
Unmatched = Literal["account", "listing"] | None


class Voter(Struct, frozen=True, omit_defaults=True):
    """Who decides, and on whose word.

    An `operator` can write to Redis and states the name. A `member` was authenticated by a channel as belonging to
    the run's tenant; the channel may vouch for `groups` too. A `guest` is known to a channel but is no member.
    `code` is the agent's own `confirm` or `hitl_hook`.
    """

    name: str
    channel: str = "client"
    standing: Literal["operator", "member", "guest", "code"] = "operator"
    groups: tuple[str, ...] = ()
    alias: str | None = None  # `slack:<id>`, for a listed person
    requester: Literal["no", "perhaps", "yes"] = "no"  # whether they started the run, as the worker finds
    teams_alias: str | None = None  # `teams:<id>`, for a listed person
    signed_in_at: float | None = None  # to the inbox, in Unix seconds by Redis's clock
    lapsed: bool = False  # a guest because the identity provider no longer vouches for them
    address: str | None = None  # an e-mail address that stands for them alone
    unmatched: Unmatched = None

    @property
    def address_known(self) -> bool:
        return self.address is not None

    @property
    def teams_id_known(self) -> bool:
        return self.teams_alias is not None or self.name.startswith("teams:")

    @property
    def slack_id_known(self) -> bool:
        return self.alias is not None or self.name.startswith("slack:")

    def is_among(self, names: tuple[str, ...]) -> bool:
        spellings = {"*", self.alias, self.teams_alias, self.address, *(f"group:{group}" for group in self.groups)}
        if not self.name.startswith("group:"):  # someone who calls themselves `group:sre` is not that group
            spellings.add(self.name)
        return not spellings.isdisjoint(map(person_key, names))


class Ballot(Struct, frozen=True, omit_defaults=True):
    """A decision as a queue message. `sealed` is the encrypted `value` when that may hold a credential."""

    id: str
    request: str
    verdict: Verdict
    voter: Voter
    note: str = ""
    value: Any = None
    sealed: str | None = None
    always: bool = False
    digest: str | None = None
    override: bool = False
    grant: Grant | None = None

    @classmethod
    def of(cls, id: str, request: str, decision: Decision, voter: Voter, digest: str | None = None) -> "Ballot":
        if isinstance(decision, Approve):
            value, always, note, override, grant = structs.astuple(decision)
            return cls(id, request, "approve", voter, note, value, None, always, digest, override, grant)
        if isinstance(decision, Reject):
            return cls(id, request, "reject", voter, decision.reason, digest=digest)
        return cls(id, request, "answer", voter, value=decision.value, digest=digest)


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    COUNTED = "counted"
    ALREADY_DECIDED = "already_decided"
    EXPIRED = "expired"
    FORBIDDEN = "forbidden"
    INVALID = "invalid"
    UNKNOWN_REQUEST = "unknown_request"
    QUEUED = "queued"


class Receipt(Returnable, frozen=True, omit_defaults=True):
    """What became of one decision. `successor` is the request that an edit opened in place of the decided one."""

    outcome: Outcome
    message: str = ""
    decided_by: str | None = None
    successor: str | None = None
    always: bool = False  # the approval also covers the tool's later calls in the session
    grant: str | None = None  # the id of the grant that it gave

    @property
    def taken(self) -> bool:
        return self.outcome in (Outcome.ACCEPTED, Outcome.COUNTED)


# What is found of an earlier decision. A receipt is kept for ten minutes, and after that only that it was stored.
Fate = Receipt | Literal["unsent", "forgotten"]

UNKNOWN = Receipt(Outcome.UNKNOWN_REQUEST, "there is no such request; `interlock pending` lists the open ones")
