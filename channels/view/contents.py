"""What there is to read about a request. All of it but the headings may hold a model's or a user's text."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from interlock.channels.view.text import literal, one_line
from interlock.schemas.decisions import Answer, Approve, Grant
from interlock.schemas.durations import written_duration
from interlock.schemas.journal import REMOVED
from interlock.schemas.public_url import public_url
from interlock.schemas.requests import PendingAction, RequestKind, Revision, Settled, Settlement
from interlock.schemas.text import MASK

# A heading, and under it a text or some named values.
Section = tuple[str, str | Mapping[str, Any]]

# By a question's form, or else by the request's kind.
_HEADINGS: dict[str, str] = {
    RequestKind.APPROVAL: "Approval needed",
    RequestKind.BREAKPOINT: "Breakpoint",
    RequestKind.IN_DOUBT: "Call in doubt",
    "select": "Choice",
    "secret": "Credential needed",
    "review": "Review",
    "authorize": "Authorization needed",
}
_UNSIGNED_OUTCOMES = {
    Settled.EXPIRED: "Expired: nobody decided in time",
    Settled.CANCELLED: "Closed: the run ended or its plan was rejected",
    Settled.RESOLVED: "No longer in doubt: the call reported its result",
}


def heading(action: PendingAction) -> str:
    return _HEADINGS.get(action.question.form if action.question else action.kind, "Question")


def title(action: PendingAction) -> str:
    """Made only of names from the app's code, so it may go into a notification or a subject line."""
    return f"{heading(action)}: {one_line(action.tool_name or action.agent)}"


def warning(action: PendingAction) -> str:
    """What to know before deciding, if anything."""
    in_doubt = action.kind is RequestKind.IN_DOUBT
    return "This call may already have happened. Find out before you decide." if in_doubt else ""


def facts(action: PendingAction, settlement: Settlement | None = None) -> dict[str, str]:
    """Who asks and who decides, one line each. Times are left to the channel, which knows the reader's zone."""
    approvers = ("any member" if name == "*" else name for name in action.approvers or ["operators only"])
    found = {
        "Agent": f"{action.speaker}, for {action.agent}" if action.speaker else action.agent,
        "Tool": action.tool_name,
        "Requested by": action.scope.user or "a program",
        "Tenant": action.scope.tenant,
        **_attempt(action, settlement),
        "Approvers (escalated)" if action.escalated else "Approvers": ", ".join(approvers),
        "Asked because of": ", ".join(map(str, action.causes)),
        "May override": ", ".join(action.break_glass) if settlement is None else "",
        "Grant proposed": grant_terms(action.proposed_grant) if action.proposed_grant and settlement is None else "",
    }
    if len(action.needs) > 1 and settlement is None:
        found["Needs all of"] = "; ".join(str(need) + _in_brackets(need.by) for need in action.needs)
    elif action.quorum > 1 and (
        settlement is None or (settlement.outcome is Settled.APPROVED and not settlement.override)
    ):
        label = "Votes to run it again" if action.kind is RequestKind.IN_DOUBT else "Votes"
        found[label] = _tally(settlement.by if settlement else action.votes, action.quorum)
    return {label: one_line(fact) for label, fact in found.items() if fact}


def asked(action: PendingAction, settlement: Settlement | None = None) -> Iterator[Section]:
    """What goes with the prompt."""
    question = action.question
    if action.arguments:
        yield "Arguments" if action.tool_name else "What comes next", action.arguments
    if action.text_removed:
        yield "Arguments, notes and answer", REMOVED
    if action.preview:
        yield "Preview", action.preview
    # The details of a choice or of a credential describe its field.
    if question is None or question.form in ("select", "secret") or question.details in (None, {}, action.prompt):
        return
    if question.form == "review":
        edited = settlement is not None and settlement.outcome is Settled.ANSWERED
        yield "Before the edit" if edited else "To review", question.details["content"]
    else:
        yield "Details", question.details if isinstance(question.details, dict) else literal(question.details)


def decided(action: PendingAction, settlement: Settlement | None = None) -> Iterator[Section]:
    """What people have put in so far."""
    if action.revision:
        yield f"Changed by {one_line(action.revision.by)}", _changes(action.revision, action.arguments)
    if settlement is None:
        if proposed := {_tally(each.by, action.quorum): each.text for each in action.proposed_results}:
            yield "Proposed results (to agree, record the same)", proposed
        return
    if settlement.arguments is not None:
        yield "What changed", _changes(Revision.of("", action.arguments, settlement.arguments), settlement.arguments)
        yield "Edited and approved as", settlement.arguments
    if settlement.value is not None:
        yield _answer(action, settlement.value)


def said(decision: Approve | Answer, action: PendingAction) -> Iterator[tuple[str, str]]:
    """What a decision that is not sent yet says, apart from an edit."""
    if isinstance(decision, Answer):
        heading, text = _answer(action, decision.value)
        yield heading, MASK if action.takes_credential else text
        return
    if decision.grant:
        yield "Grant", grant_terms(decision.grant)
    if decision.note:
        yield "Note", decision.note


def outcome(settlement: Settlement) -> str:
    if settlement.outcome in _UNSIGNED_OUTCOMES:
        return _UNSIGNED_OUTCOMES[settlement.outcome]
    if settlement.outcome is Settled.DENIED:
        return f"Denied: {settlement.note or 'by a rule'}"
    if settlement.outcome is Settled.SUPERSEDED and not settlement.by:
        return f"The rules changed. Earlier votes are dropped, and {settlement.successor} takes its place."
    who = f"by {', '.join(settlement.by)} through {settlement.channel}"
    if settlement.override:
        who += ", overriding the policy"
    if settlement.grant:
        who += f", with {settlement.grant.id} ({grant_terms(settlement.grant.given)})"
    if settlement.outcome is Settled.SUPERSEDED:
        return f"Edited {who}. Earlier votes are dropped, and {settlement.successor} takes its place."
    if settlement.always:
        who += ", and always for this tool in this session"
    return f"{settlement.outcome.capitalize()} {who}" + (f": {settlement.note}" if settlement.note else "")


def grant_terms(grant: Grant) -> str:
    calls = "calls" if grant.uses is None else f"{grant.uses:,} more call{'s' * (grant.uses > 1)}"
    which = "with the same arguments" if grant.when is None else f"where {grant.when}"
    return f"for {written_duration(grant.seconds)}, {calls} {which}"


def inbox_url(action: PendingAction) -> str | None:
    return f"{base}/requests/{action.id}" if (base := public_url()) else None


def run_url(run_id: str) -> str | None:
    return f"{base}/runs/{run_id}" if (base := public_url()) else None


def _attempt(action: PendingAction, settlement: Settlement | None) -> dict[str, str]:
    """The start is in UTC and to the second, to be looked for in another system's logs."""
    found = {}
    if attempt := action.attempt:
        found["Started"] = f"{datetime.fromtimestamp(attempt.started_at, UTC):%F %T} UTC" if attempt.started_at else ""
        found["Idempotency key"] = attempt.idempotency_key
        found["Approved by"] = ", ".join(attempt.approved_by) or "nobody; it needed no approval"
    if action.kind is RequestKind.IN_DOUBT and settlement:
        found["To run again"] = "yes" if settlement.outcome is Settled.APPROVED else "no"
    return found


def _changes(revision: Revision, arguments: Mapping[str, Any]) -> str:
    def value(name: str, among: Mapping[str, Any]) -> str:
        return literal(among[name]) if name in among else "(not given)"

    lines = (
        f"{one_line(name)}: {value(name, revision.before)} → {value(name, arguments)}" for name in revision.changed
    )
    return "\n".join(lines) or "Only what is not shown, such as a secret"


def _tally(voters: tuple[str, ...], quorum: int) -> str:
    return f"{len(voters)} of {quorum}" + _in_brackets(voters)


def _in_brackets(names: tuple[str, ...]) -> str:
    return f" ({', '.join(names)})" if names else ""


def _answer(action: PendingAction, value: Any) -> tuple[str, str]:
    question = action.question
    text = value if isinstance(value, str) else literal(value)
    if question is None:
        return "Recorded result", text
    if question.form == "review":
        return "Edited and approved as", text
    if isinstance(value, bool):
        return "Answer", "Yes" if value else "No"
    return "Answer", next((option.label for option in question.options if option.id == value), text)
