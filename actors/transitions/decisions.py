"""What a decision, or the lack of one, does to a request. Each decision gets a receipt and a journal record."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import structs

from interlock.actors.transitions import granting
from interlock.actors.transitions.calls import Cleared, Ruling, always_key, ask_approval
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, cancellation, end, failure
from interlock.actors.transitions.flow import advance
from interlock.actors.transitions.requests import settle
from interlock.actors.transitions.results import Denied, Result, deny, give_result
from interlock.schemas import ids
from interlock.schemas.authority import is_fresh, objection, parts_for, possible_double, standing_votes
from interlock.schemas.codec import as_json, canonical, dumps
from interlock.schemas.decisions import UNKNOWN, Ballot, Outcome, Receipt, Voter
from interlock.schemas.errors import ErrorCode
from interlock.schemas.journal import Kind
from interlock.schemas.requests import Request, RequestKind, Revision, Settled, Settlement, Vote
from interlock.schemas.run import Approval, Call, CallState
from interlock.schemas.steps import Step

_GRACE_MS = 1000


class Edit(NamedTuple):
    """An approver's arguments, masked and sealed as a call holds them, and what the gates made of them."""

    arguments: Any
    sealed: str | None
    ruling: Ruling


class Reading(NamedTuple):
    """What the approval actor made of a ballot's value: a `problem`, an `edit`, or an `answer` to store."""

    problem: str | None = None
    edit: Edit | None = None
    answer: Any = None
    sealed: str | None = None  # the answer with its secrets, where `answer` has them masked
    claimed: Voter | None = None  # the voter as their channel stated them
    earlier_voters: Mapping[Vote, Voter] = MappingProxyType({})  # as they stand today
    stranded: bool = False  # no worker can open the run's secrets
    forbidden: str | None = None  # the voter's sign-in was too old when they decided


def decide(change: Change, request: Request, ballot: Ballot, reading: Reading, cast_at: int) -> Receipt:
    """Applies a ballot to an open request. A ballot cast in time counts, even if it is read after the deadline."""
    if request.expires_at is not None and cast_at >= request.expires_at:
        expire(change, request.id)
        return too_late(change, ballot, Settlement(outcome=Settled.EXPIRED, at=change.now / 1000))
    if reason := objection(ballot.voter, request, change.run.scope, override=ballot.override) or reading.forbidden:
        return _note(change, ballot, Receipt(Outcome.FORBIDDEN, reason))
    if problem := _problem(request, ballot, reading):
        return _note(change, ballot, Receipt(Outcome.INVALID, problem))

    change.run.resumed = True
    edit = reading.edit
    if ballot.verdict == "reject":
        receipt = _reject(change, request, ballot)
        if reading.stranded:
            end(change, cancellation(ballot.voter, "it cannot go on without the key to its secrets"))
    elif ballot.override:
        receipt = _override(change, request, ballot)
    elif ballot.verdict == "answer":
        receipt = _answer(change, request, ballot, reading)
    elif edit and isinstance(edit.ruling, Cleared) and edit.ruling.digest != request.digest:
        receipt = _edit(change, request, ballot, edit, edit.ruling, reading.claimed, cast_at)
    else:
        receipt = _vote(change, request, ballot, reading)
    advance(change)
    return receipt


def unrecognised(change: Change, ballot: Ballot, cause: str) -> Receipt:
    message = f"{cause}, so {ballot.voter.name} could not be recognised; try again"
    return _note(change, ballot, Receipt(Outcome.FORBIDDEN, message))


def too_late(change: Change, ballot: Ballot, settlement: Settlement | None) -> Receipt:
    if settlement is None:
        change.receipt = UNKNOWN
        return UNKNOWN
    if settlement.outcome is Settled.EXPIRED:
        return _note(change, ballot, Receipt(Outcome.EXPIRED, "the request expired before anyone decided it"))
    who = ", ".join(settlement.by) or None
    change_by = f"{who} edited the call" if who else "the rules changed"
    message = {
        Settled.CANCELLED: "the request was closed because its run ended or its plan was rejected",
        Settled.RESOLVED: "the call reported its result, so it is no longer in doubt",
        Settled.SUPERSEDED: f"{change_by}; decide {settlement.successor} instead",
        Settled.DENIED: f"the call has been denied: {settlement.note or 'by a rule'}",
    }.get(settlement.outcome, f"already {settlement.outcome}{' always' if settlement.always else ''} by {who}")
    return _note(change, ballot, Receipt(Outcome.ALREADY_DECIDED, message, who, settlement.successor))


def deadline_passed(change: Change, timer: Step) -> None:
    """A timer that is late means that no worker was up. Decisions cast in time may be queued, so they get a moment."""
    request = change.run.request(timer.request or "")
    if request is None or request.expires_at is None:
        return
    if not timer.n and change.now - request.expires_at > _GRACE_MS:
        change.set_timer(structs.replace(timer, n=1), change.now + _GRACE_MS)
    else:
        expire(change, request.id)


def expire(change: Change, request_id: str) -> None:
    request = change.run.request(request_id)
    if request is None:
        return
    settle(change, request, Settled.EXPIRED)
    message = f"nobody decided within {request.terms.timeout:g} seconds"
    timed_out = failure(ErrorCode.HUMAN_INPUT_TIMEOUT, message)._replace(expired=request)
    if request.kind is RequestKind.QUESTION:
        _enter_again(change, request)  # where the timeout is raised, and may be caught
    elif request.terms.on_timeout == "fail":
        end(change, timed_out)
    else:
        _refuse(change, request, Denied("approval", ErrorCode.HUMAN_INPUT_TIMEOUT, f"{message}."), timed_out)
    advance(change)


def _problem(request: Request, ballot: Ballot, reading: Reading) -> str | None:
    if ballot.digest is not None and ballot.digest != request.digest:
        return "the digest is not this request's"
    if ballot.verdict == "answer" and request.kind in (RequestKind.APPROVAL, RequestKind.BREAKPOINT):
        return f"this {request.kind} takes approve or reject, not an answer"
    if ballot.always and not (request.kind is RequestKind.APPROVAL and request.terms.allow_always):
        return "this request's policy does not allow approving always"
    if ballot.override and (ballot.verdict != "approve" or reading.edit or ballot.always or ballot.grant):
        return "an override approves this one request as it stands, without an edit, always or a grant"
    if ballot.grant and reading.edit:
        return "an edit cannot come with a grant"
    if ballot.verdict == "approve" and not ballot.note.strip():
        if ballot.override:
            return "an override needs a note that says why"
        if request.terms.require_note and request.takes_approval:
            return "this request's policy requires a note with each approval"
    if reading.edit and isinstance(reading.edit.ruling, Denied):
        return f"the edited call is refused ({reading.edit.ruling.code}): {reading.edit.ruling.text}"
    return granting.problem(request, ballot) or reading.problem


def _note(change: Change, ballot: Ballot, receipt: Receipt, *, result: str | None = None, **more: Any) -> Receipt:
    facts: dict[str, Any] = {
        "request": ballot.request,
        "verdict": ballot.verdict,
        "by": ballot.voter.name,
        "channel": ballot.voter.channel,
        "outcome": receipt.outcome.value,
    }
    if ballot.always:
        facts["always"] = True
    if ballot.override:
        facts["override"] = True
    payload: dict[str, Any] = {"note": ballot.note} if ballot.note else {}
    if ballot.grant:
        payload["grant"] = as_json(ballot.grant)
    if result is not None:
        payload["result"] = result
    if not receipt.taken:
        payload["message"] = receipt.message
    change.record(Kind.DECISION, facts | {name: value for name, value in more.items() if value}, payload or None)
    change.receipt = receipt
    return receipt


def _accept(change: Change, request: Request, ballot: Ballot, outcome: Settled, **payload: Any) -> Receipt:
    by_votes = outcome is not Settled.REJECTED and request.votes
    by = tuple(vote.by for vote in request.votes) if by_votes else (ballot.voter.name,)
    wishes = [vote.always for vote in request.votes] if outcome is Settled.APPROVED else []
    always = any(wishes) and all(wishes)
    grant = granting.give(change, request) if wishes else None
    message = "approved always" if always else "approved by override" if ballot.override else outcome.value
    if grant is not None:
        message, payload["given"] = f"{message}, with the grant {grant.id}", as_json(grant)
    elif any(wishes) and not always:
        message = "approved this call only, since not every approver chose always"
    elif wishes and any(vote.grant for vote in request.votes):
        message = "approved this call only, since not every approver gave a grant"
    receipt = Receipt(Outcome.ACCEPTED, message, ", ".join(by), always=always, grant=grant.id if grant else None)
    _note(change, ballot, receipt)
    if ballot.note:
        payload["note"] = ballot.note
    how: dict[str, Any] = {"always": always, "override": ballot.override, "grant": receipt.grant}
    settle(change, request, outcome, by=by, channel=ballot.voter.channel, payload=payload, **how)
    return receipt


def _as_vote(
    change: Change, request: Request, ballot: Ballot, claimed: Voter | None, result: str | None = None
) -> Vote:
    voter, parts = ballot.voter, parts_for(ballot.voter, request, change.run.scope)
    return Vote(
        voter.name,
        voter.channel,
        change.now,
        ballot.always,
        voter.slack_id_known,
        result,
        claimed,
        parts,
        ballot.grant,
        voter.teams_id_known,
        voter.address_known,
        voter.unmatched,
    )


def _count(
    change: Change, request: Request, ballot: Ballot, reading: Reading, result: str | None = None
) -> Receipt | None:
    """Adds a vote to approve, or to record `result`. None if it makes the quorum: only its votes are then left."""
    voter, earlier = ballot.voter, request.votes
    request.votes = standing_votes(request, reading.earlier_voters, change.run.scope)
    lapsed = sorted({vote.by for vote in earlier} - {vote.by for vote in request.votes})
    if reason := possible_double(voter, request):
        request.votes = earlier
        return _note(change, ballot, Receipt(Outcome.FORBIDDEN, reason))
    new = _as_vote(change, request, ballot, reading.claimed, result)
    said = (new.by, new.always, new.grant)
    again = any((vote.by, vote.always, vote.grant) == said for vote in request.votes_for(result))
    if not again:
        request.votes = request.with_vote(new)
    if request.is_met(result):
        request.votes = request.votes_for(result)
        return None
    tally, done = _tally(request, result), "approved" if result is None else "voted"
    message = f"{voter.name} has already {done}; still {tally}" if again else tally
    if lapsed:
        message += f"; the vote of {', '.join(lapsed)} no longer counts"
    news = None if again and not lapsed else request.id
    return _note(
        change,
        ballot,
        Receipt(Outcome.COUNTED, message),
        vote=news,
        result=result,
        lapsed=lapsed,
        parts=list(new.parts),
    )


def _tally(request: Request, result: str | None = None) -> str:
    first, *more = request.needs(result)
    if more:
        return "; ".join(map(str, [first, *more]))
    return f"{len(first.by)} of {first.quorum} {'approvals' if result is None else 'votes for this result'}"


def _override(change: Change, request: Request, ballot: Ballot) -> Receipt:
    facts = {"request": request.id, "tool": request.tool, "digest": request.digest}
    facts |= {"by": ballot.voter.name, "channel": ballot.voter.channel}
    request.votes = (_as_vote(change, request, ballot, None),)
    receipt = _accept(change, request, ballot, Settled.APPROVED)
    change.record(Kind.BREAK_GLASS, {name: value for name, value in facts.items() if value}, {"note": ballot.note})
    _release(change, request, request.digest, request.terms.overriders())
    return receipt


def _vote(change: Change, request: Request, ballot: Ballot, reading: Reading) -> Receipt:
    if unsettled := _count(change, request, ballot, reading):
        return unsettled
    receipt = _accept(change, request, ballot, Settled.APPROVED)
    _release(change, request, request.digest)
    return receipt


def _answer(change: Change, request: Request, ballot: Ballot, reading: Reading) -> Receipt:
    """To a question, or as the result of a call in doubt. Only votes for the same value count together."""
    value, in_doubt = reading.answer, request.kind is RequestKind.IN_DOUBT
    # The same value may be typed with other line ends, or sent with its keys in another order.
    compared = value.replace("\r\n", "\n").strip() if isinstance(value, str) else canonical(value).decode()
    if unsettled := _count(change, request, ballot, reading, compared):
        return unsettled
    receipt = _accept(change, request, ballot, Settled.ANSWERED, value=value)
    if in_doubt and request.call is not None:
        give_result(change, request.call, Result(value if isinstance(value, str) else dumps(value)))
    else:
        _enter_again(change, request)
    return receipt


def _release(change: Change, request: Request, digest: str, overriders: str = "") -> None:
    if request.call is None:
        return
    call = _enter_again(change, request)
    if request.kind in (RequestKind.APPROVAL, RequestKind.IN_DOUBT):
        call.approval = Approval(
            digest, tuple(vote.by for vote in request.votes), request.terms.authority(), overriders
        )
        call.open_steps = ()
        if all(vote.always for vote in request.votes):
            change.run.always = change.run.always | {
                always_key(change.run, call.tool, call.edition, request.terms): call.approval.by
            }


def _enter_again(change: Change, request: Request) -> Call:
    assert request.call is not None
    call = change.run.calls[request.call]
    call.state = CallState.READY
    return call


def _refuse(change: Change, request: Request, denial: Denied, otherwise: Ending) -> None:
    """A no denies the call that was asked about, or the plan. Where nothing was about to run, it ends the run."""
    run = change.run
    if request.call is not None:
        deny(change, request.call, denial)
    elif request.breakpoint in ("after model", "before tool") and run.calls:
        for other in list(run.requests):
            settle(change, other, Settled.CANCELLED)
        for index, call in enumerate(run.calls):
            if call.state is not CallState.DONE:
                deny(change, index, denial)
    else:
        end(change, otherwise)


def _edit(
    change: Change, request: Request, ballot: Ballot, edit: Edit, cleared: Cleared, claimed: Voter | None, cast_at: int
) -> Receipt:
    """A request never changes, so no vote can land on arguments that its voter did not see."""
    assert request.call is not None
    run, voter = change.run, ballot.voter
    call = run.calls[request.call]
    call.arguments, call.sealed, call.defaults, call.edited = edit.arguments, edit.sealed, cleared.defaults, True
    if not cleared.needs_approval:
        cleared = cleared._replace(terms=request.terms)
    same_terms = cleared.terms == request.terms
    under_new_terms = structs.replace(request, terms=cleared.terms, escalated=request.escalated and same_terms)
    # The editor has not seen the preview of the new arguments, so with one even they must vote again.
    counts = cleared.preview is None and objection(voter, under_new_terms, run.scope) is None
    counts = counts and bool(ballot.note.strip() or not cleared.terms.require_note)
    counts = counts and is_fresh(voter, cleared.terms.fresh_sign_in, cast_at / 1000)
    vote = _as_vote(change, under_new_terms, ballot, claimed)
    votes = under_new_terms.votes = (vote,) if counts else ()

    if under_new_terms.is_met():
        request.votes = votes
        receipt = _accept(change, request, ballot, Settled.APPROVED, arguments=cleared.arguments)
        _release(change, under_new_terms, cleared.digest)
        return receipt

    successor_id = ids.request_id(run.id, run.seq + 2)
    settle(change, request, Settled.SUPERSEDED, by=(voter.name,), channel=voter.channel, successor=successor_id)
    revision = Revision.of(voter.name, request.arguments or {}, cleared.arguments)
    successor = ask_approval(change, request.call, cleared, revision=revision)
    successor.votes = votes
    receipt = Receipt(
        Outcome.COUNTED, f"the edit opened {successor_id}, which has {_tally(successor)}", successor=successor_id
    )
    return _note(change, ballot, receipt, vote=successor_id if votes else None, parts=list(vote.parts))


def _reject(change: Change, request: Request, ballot: Ballot) -> Receipt:
    receipt = _accept(change, request, ballot, Settled.REJECTED)
    reason = f" Reason: {ballot.note}" if ballot.note else ""
    if request.kind is RequestKind.QUESTION:
        _enter_again(change, request)
    elif request.kind is RequestKind.IN_DOUBT and request.call is not None:
        text = f"The call was interrupted and may or may not have taken effect. A person gave it up.{reason}"
        give_result(change, request.call, Result(text, "error", code=ErrorCode.TOOL_GAVE_UP))
    else:
        text = (request.terms.denied_message or "a person rejected this call.") + reason
        denial = Denied("approval", ErrorCode.APPROVAL_DENIED, text)
        _refuse(change, request, denial, cancellation(ballot.voter, ballot.note))
    return receipt
