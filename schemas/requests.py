"""Requests to a person. Approvals, questions, breakpoints and in-doubt calls are all this one struct."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from interlock.schemas.codec import canonical
from interlock.schemas.decisions import Grant, Unmatched, Voter
from interlock.schemas.grants import ActiveGrant, narrowest
from interlock.schemas.returnable import Returnable
from interlock.schemas.rules import Cause
from interlock.schemas.scope import InterruptScope, Scope
from interlock.schemas.terms import Terms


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
    SUPERSEDED = "superseded"  # an edit, or a change of the rules, opened another request in its place
    DENIED = "denied"  # by a rule that was applied while it was open
    RESOLVED = "resolved"  # the call that was in doubt reported its result after all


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
    form_schema: dict[str, Any] | None = None  # for drawing fields, where the type says more than `schema` can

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
    parts: tuple[int, ...] = ()  # those of the terms' `needs` that admit the voter
    grant: Grant | None = None
    teams_id_known: bool = False
    address_known: bool = False
    unmatched: Unmatched = None

    @property
    def voter(self) -> Voter:
        return self.claimed or Voter(self.by, self.channel)


class Need(Struct, frozen=True):
    """One part of a policy, and who has approved for it. Without `approvers`, it is for operators."""

    approvers: tuple[str, ...] | None
    quorum: int
    by: tuple[str, ...] = ()

    def __str__(self) -> str:
        who = ("any member" if name == "*" else name for name in self.approvers or ["operators"])
        return f"{len(self.by)} of {self.quorum} from {', '.join(who)}"


class ProposedResult(Struct, frozen=True):
    """A result for a call in doubt that has fewer votes than the quorum."""

    text: str
    by: tuple[str, ...]


class Attempt(Returnable, frozen=True):
    """The start of a call that is in doubt. `started_at` is in Unix seconds, and 0 if it is not known."""

    started_at: float
    idempotency_key: str
    approved_by: tuple[str, ...] = ()


class Revision(Returnable, frozen=True):
    """The edit that opened a request. `before` has the earlier values of the `changed` arguments that had one."""

    by: str
    changed: tuple[str, ...]
    before: dict[str, Any]

    @classmethod
    def of(cls, by: str, old: dict[str, Any], new: dict[str, Any]) -> "Revision":
        same = {name for name in old.keys() & new.keys() if canonical(old[name]) == canonical(new[name])}
        changed = tuple(name for name in old | new if name not in same)
        return cls(by, changed, {name: old[name] for name in changed if name in old})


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
    causes: tuple[Cause, ...] = ()
    votes: tuple[Vote, ...] = ()
    escalated: bool = False
    reminders: int = 0
    speaker: str | None = None
    consult: int = 0  # the number of the message on which the agent's own code will see it
    attempt: Attempt | None = None
    revision: Revision | None = None
    text_removed: bool = False  # only of one that is read back from the journal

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

    @property
    def takes_approval(self) -> bool:
        """False for a question that only asks for a fact."""
        return self.question is None or not self.question.plain

    def votes_for(self, result: str | None) -> tuple[Vote, ...]:
        """With None, the approvals."""
        return tuple(vote for vote in self.votes if vote.result == result)

    def needs(self, result: str | None = None) -> tuple[Need, ...]:
        votes, terms = self.votes_for(result), self.terms
        if len(terms.parts) == 1:
            return (Need(self.approvers, terms.quorum, tuple(vote.by for vote in votes)),)
        return tuple(
            Need(part.admits(escalated=self.escalated), part.quorum, tuple(votes[each].by for each in seated))
            for part, seated in zip(terms.parts, terms.seating([vote.parts for vote in votes]), strict=True)
        )

    def is_met(self, result: str | None = None) -> bool:
        if len(self.terms.parts) == 1:
            return len(self.votes_for(result)) >= self.terms.quorum
        return all(len(need.by) >= need.quorum for need in self.needs(result))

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
            speaker=self.speaker,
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
            text_removed=self.text_removed,
            takes_credential=self.takes_credential,
            causes=self.causes,
            attempt=self.attempt,
            revision=self.revision,
            needs=self.needs(),
            fresh_sign_in=self.terms.fresh_sign_in,
            require_note=self.terms.require_note and self.takes_approval,
            break_glass=self.terms.break_glass if self.takes_approval else (),
            max_grant=self.terms.max_grant if self.kind is RequestKind.APPROVAL else None,
            proposed_grant=narrowest([vote.grant for vote in self.votes if vote.grant]),
        )


class PendingAction(Returnable, frozen=True, kw_only=True):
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
    causes: tuple[Cause, ...] = ()
    needs: tuple[Need, ...] = ()
    require_note: bool = False
    text_removed: bool = False  # retention has taken its arguments, its question and its settlement's text
    break_glass: tuple[str, ...] = ()
    max_grant: float | None = None
    proposed_grant: Grant | None = None
    fresh_sign_in: float | None = None  # it is decided in the inbox, within so many seconds of signing in
    speaker: str | None = None  # the agent that asks, if it has taken over from `agent`
    attempt: Attempt | None = None
    revision: Revision | None = None


class Settlement(Returnable, frozen=True, omit_defaults=True, kw_only=True):
    """How a request closed. `arguments` is set when an edit changed what runs. Nobody is named for an expiry.

    `value` is the answer, a review's edited text or a call's recorded result, with secrets masked.
    `always` says that the approval also covers the tool's later calls in the session, and `grant` is as it was given.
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
    override: bool = False
    grant: ActiveGrant | None = None


class RequestState(Returnable, frozen=True):
    """A request, open or closed."""

    action: PendingAction
    settlement: Settlement | None = None


class Stats(Returnable, frozen=True, kw_only=True):
    """Counts of all requests ever opened. Open ones have the outcome `pending`."""

    total: int
    pending: int
    by_kind: dict[str, int]
    by_tool: dict[str, int]
    by_outcome: dict[str, int]
    latest: RequestState | None


class Interrupt(Returnable, frozen=True):
    """Why a run waits. Pass `scope` to `Agent.resume`."""

    pendings: list[PendingAction]
    scope: InterruptScope

    @property
    def pending(self) -> PendingAction | None:
        return self.pendings[0] if self.pendings else None
