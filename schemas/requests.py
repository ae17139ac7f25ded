"""Requests to a person. Approvals, questions, breakpoints and in-doubt calls are all this one struct."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Voter
from interlock.schemas.scope import InterruptScope, Scope


class RequestKind(StrEnum):
    APPROVAL = "approval"
    QUESTION = "question"
    BREAKPOINT = "breakpoint"
    IN_DOUBT = "in_doubt"


class Settled(StrEnum):
    """How a request closed."""

    APPROVED = "approved"
    REJECTED = "rejected"
    ANSWERED = "answered"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"  # an edit opened another request in its place
    RESOLVED = "resolved"  # the call that was in doubt reported its result after all


class Terms(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """An approval policy as it stood when the request opened. Times are in seconds."""

    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    allow_self: bool = False
    timeout: float | None = None
    on_timeout: Literal["fail", "reject"] = "fail"
    remind_every: float | None = None
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()
    allow_edit: bool = True
    allow_always: bool = False
    message: str | None = None
    denied_message: str | None = None

    def authority(self) -> str:
        """Identifies who must agree, so that an approval given under laxer terms does not count under stricter."""
        if self.approvers is None and self.quorum == 1:
            return ""
        return fingerprint(sorted(self.approvers or ()), self.quorum, self.allow_self)


class Option(Struct, frozen=True, omit_defaults=True):
    """One choice of `Context.select`. People see `label`, and the tool gets `id`."""

    id: str
    label: str
    description: str = ""


class Question(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a tool asks. `schema` is the JSON Schema of the answer; `details` is shown beside the prompt."""

    form: Literal["input", "select", "secret", "review", "authorize", "interrupt"]
    key: str = ""
    schema: dict[str, Any] | None = None
    options: tuple[Option, ...] = ()
    details: Any = None
    editable: bool = False
    credential: bool = False  # all or part of the answer is secret

    @property
    def plain(self) -> bool:
        """A plain question asks for information, so the run's own user may answer. The others grant something."""
        return self.form not in ("review", "authorize")


class Vote(Struct, frozen=True, omit_defaults=True):
    by: str
    channel: str
    at: int
    always: bool = False
    slack_id_known: bool = False
    result: str | None = None  # for a call in doubt: record this, and do not run it again
    claimed: Voter | None = None  # as their channel stated it, so that they can be looked up again

    @property
    def voter(self) -> Voter:
        return self.claimed or Voter(self.by, self.channel)


class ProposedResult(Struct, frozen=True):
    """A result for a call in doubt that has fewer votes than the quorum."""

    text: str
    by: tuple[str, ...]


def listing_of(opened_at: int, request_id: str) -> str:
    """A request's entry in the lists of open ones, which sort by time."""
    return f"{opened_at:013d} {request_id}"


class Request(Struct, omit_defaults=True, kw_only=True):
    """An open request, as the run's head holds it. Secrets in `arguments` are masked. Times are Redis's, in ms."""

    id: str = ""
    kind: RequestKind
    opened_at: int = 0
    call: int | None = None
    call_id: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    masked: bool = False
    prompt: str = ""
    preview: str | None = None
    question: Question | None = None
    governed: bool = False  # the question was given a policy of its own, which binds the run's user too
    breakpoint: str | None = None
    digest: str = ""
    terms: Terms = Terms()
    votes: tuple[Vote, ...] = ()
    escalated: bool = False
    reminders: int = 0
    consult: int = 0  # the number of the message on which the agent's own code will see it

    @property
    def expires_at(self) -> int | None:
        return None if self.terms.timeout is None else self.opened_at + round(self.terms.timeout * 1000)

    @property
    def approvers(self) -> tuple[str, ...] | None:
        if self.terms.approvers is None or not self.escalated:
            return self.terms.approvers
        return self.terms.approvers + self.terms.escalate_to

    @property
    def listing(self) -> str:
        return listing_of(self.opened_at, self.id)

    @property
    def takes_credential(self) -> bool:
        return self.masked or (self.question is not None and self.question.credential)

    def votes_for(self, result: str | None) -> tuple[Vote, ...]:
        """With None, the approvals."""
        return tuple(vote for vote in self.votes if vote.result == result)

    def with_vote(self, vote: Vote) -> tuple[Vote, ...]:
        """A person has one vote, so a new one replaces their last."""
        return (*(other for other in self.votes if other.by != vote.by), vote)

    def shown(self, run_id: str, root_run_id: str, agent: str, scope: Scope) -> "PendingAction":
        expires_at = self.expires_at
        results = dict.fromkeys(vote.result for vote in self.votes if vote.result is not None)
        return PendingAction(
            id=self.id,
            run_id=run_id,
            root_run_id=root_run_id,
            agent=agent,
            kind=self.kind,
            call_id=self.call_id,
            tool_name=self.tool,
            arguments=self.arguments or {},
            prompt=self.prompt or self.terms.message or f"Run {self.tool}?",
            preview=self.preview,
            question=self.question,
            digest=self.digest,
            opened_at=self.opened_at / 1000,
            expires_at=None if expires_at is None else expires_at / 1000,
            scope=scope,
            approvers=self.approvers,
            votes=tuple(vote.by for vote in self.votes_for(None)),
            proposed_results=tuple(
                ProposedResult(text, tuple(vote.by for vote in self.votes_for(text))) for text in results
            ),
            quorum=self.terms.quorum,
            allow_edit=self.terms.allow_edit and self.kind is RequestKind.APPROVAL,
            allow_always=self.terms.allow_always and self.kind is RequestKind.APPROVAL,
            escalated=self.escalated,
            takes_credential=self.takes_credential,
        )


class PendingAction(Struct, frozen=True, kw_only=True):
    """A request as people see it. Times are Unix seconds."""

    id: str
    run_id: str
    root_run_id: str
    agent: str
    kind: RequestKind
    call_id: str | None
    tool_name: str | None
    arguments: dict[str, Any]
    prompt: str
    preview: str | None
    question: Question | None
    digest: str
    opened_at: float
    expires_at: float | None
    scope: Scope
    approvers: tuple[str, ...] | None
    votes: tuple[str, ...]
    quorum: int
    allow_edit: bool
    allow_always: bool
    escalated: bool
    takes_credential: bool
    proposed_results: tuple[ProposedResult, ...] = ()


class Settlement(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a request closed. `arguments` is set when an edit changed what runs. Nobody is named for an expiry.

    `value` is the answer, a review's edited text or a call's recorded result, with secrets masked.
    `always` says that the approval also covers the tool's later calls in the session.
    """

    outcome: Settled
    at: float
    by: tuple[str, ...] = ()
    channel: str | None = None
    note: str = ""
    arguments: dict[str, Any] | None = None
    successor: str | None = None
    value: Any = None
    always: bool = False


class RequestState(Struct, frozen=True):
    """A request, open or closed."""

    action: PendingAction
    settlement: Settlement | None = None


class Stats(Struct, frozen=True, kw_only=True):
    """Counts of all requests ever opened. Open ones have the outcome `pending`."""

    total: int
    pending: int
    by_kind: dict[str, int]
    by_tool: dict[str, int]
    by_outcome: dict[str, int]
    latest: RequestState | None


class Interrupt(Struct, frozen=True):
    """Why a run waits. Pass `scope` to `Agent.resume`."""

    pendings: list[PendingAction]
    scope: InterruptScope

    @property
    def pending(self) -> PendingAction | None:
        return self.pendings[0] if self.pendings else None
