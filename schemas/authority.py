"""Who may decide a request."""

from collections.abc import Mapping

from msgspec import structs

from interlock.schemas.decisions import Voter
from interlock.schemas.requests import Request, RequestKind, Vote
from interlock.schemas.scope import Scope
from interlock.schemas.terms import Part
from interlock.schemas.text import person_key

_LIST_THEM = "list their Slack or Teams ids, and for sign-in their addresses, in people"


def objection(voter: Voter, request: Request, scope: Scope, *, override: bool = False) -> str | None:
    """Why this voter may not decide, or None if they may."""
    terms = request.terms
    if voter.lapsed:
        return f"the identity provider no longer vouches for {voter.name} in this tenant; sign in to the inbox again"
    if voter.standing == "guest":
        return f"{voter.name} is not a member of this run's tenant"
    if voter.standing == "code":
        for_people = terms.approvers is not None or terms.quorum > 1 or terms.needs or terms.require_note
        return (
            "only a person can decide this request"
            if for_people or terms.fresh_sign_in or override or request.kind is RequestKind.IN_DOUBT
            else None
        )
    if override:
        return _objection_to_override(voter, request, scope)
    reasons = [_objection_of(part, voter, request, scope) for part in terms.parts]
    return None if None in reasons else "; ".join(dict.fromkeys(filter(None, reasons)))


def is_fresh(voter: Voter, within: float | None, at: float) -> bool:
    """Whether the voter's sign-in meets a policy's `fresh_sign_in` at that time."""
    return not within or (voter.signed_in_at is not None and at - voter.signed_in_at <= within)


def parts_for(voter: Voter, request: Request, scope: Scope) -> tuple[int, ...]:
    """Those of the request's `needs` that this voter counts for."""
    parts = request.terms.parts
    if len(parts) == 1:  # every vote that is taken counts for it
        return ()
    return tuple(place for place, part in enumerate(parts) if _objection_of(part, voter, request, scope) is None)


def _objection_of(part: Part, voter: Voter, request: Request, scope: Scope) -> str | None:
    approvers, own_run = part.admits(escalated=request.escalated), _is_requester(voter, scope)
    for_its_user = request.question is not None and request.question.plain and not request.governed
    if own_run and for_its_user:
        return None
    if approvers is None:
        return None if voter.standing == "operator" else "this request lists no approvers, so only operators decide it"
    if own_run and not part.allow_self:
        return f"{voter.name} started this run and cannot decide its requests"
    if not voter.is_among(approvers):
        return f"{voter.name} is not an approver of this request"
    return None if part.allow_self or for_its_user else _doubt_about(voter)


def _objection_to_override(voter: Voter, request: Request, scope: Scope) -> str | None:
    """One policy's list does not override another policy: that one must be met by this voter's approval alone."""
    terms = request.terms
    if not (terms.break_glass and request.takes_approval):
        return "this request's policy lists nobody who may override it"
    if _is_requester(voter, scope):
        return f"{voter.name} started this run and cannot override its requests"
    if not voter.is_among(terms.break_glass):
        return f"{voter.name} is not on this request's break_glass list"
    unlisted = {place: part for place, part in enumerate(terms.parts) if not voter.is_among(part.break_glass)}
    seated = terms.seating([unlisted.keys() & parts_for(voter, request, scope)])
    if unmet := [part for place, part in unlisted.items() if len(seated[place]) < part.quorum]:
        return f"{voter.name} cannot override the approval of {', '.join(unmet[0].approvers or ['operators'])}"
    return _doubt_about(voter)


def _is_requester(voter: Voter, scope: Scope) -> bool:
    return voter.requester == "yes" or (scope.user is not None and person_key(scope.user) == voter.name)


def _doubt_about(voter: Voter) -> str | None:
    if voter.requester == "perhaps":
        return f"{voter.name} cannot be told apart from whoever started this run; {_LIST_THEM}"
    return None


def may_be_one_person(voter: Voter, other: Voter | Vote) -> bool:
    """An unlisted user of a chat may be anyone whose id there is not known. So may an unlisted account."""
    names = voter.name, other.by if isinstance(other, Vote) else other.name
    known = {
        "slack:": voter.slack_id_known and other.slack_id_known,
        "teams:": voter.teams_id_known and other.teams_id_known,
    }
    if {voter.unmatched, other.unmatched} == {"account", "listing"}:
        return not (any(known.values()) or (voter.address_known and other.address_known))
    return any(name.startswith(chat) for name in names for chat, both in known.items() if not both)


def possible_double(voter: Voter, request: Request) -> str | None:
    for vote in request.votes:
        if may_be_one_person(voter, vote):
            return f"{voter.name} cannot be told apart from {vote.by}, who has approved; {_LIST_THEM}"
    return None


def standing_votes(request: Request, today: Mapping[Vote, Voter], scope: Scope) -> tuple[Vote, ...]:
    """The votes of those who could still cast them, each under its voter's present name."""
    standing: dict[str, Vote] = {}
    for vote in request.votes:
        voter = today.get(vote)
        if voter is None:  # cast since the voters were looked up
            standing[vote.by] = vote
        elif objection(voter, request, scope) is None:
            parts = parts_for(voter, request, scope)
            standing[voter.name] = structs.replace(
                vote,
                by=voter.name,
                slack_id_known=voter.slack_id_known,
                teams_id_known=voter.teams_id_known,
                address_known=voter.address_known,
                unmatched=voter.unmatched,
                parts=parts,
            )
    return tuple(standing.values())
