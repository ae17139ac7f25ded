"""Who may decide a request."""

from collections.abc import Mapping

from msgspec import structs

from interlock.schemas.decisions import Voter
from interlock.schemas.requests import Request, RequestKind, Vote
from interlock.schemas.scope import Scope
from interlock.schemas.text import person_key


def objection(voter: Voter, request: Request, scope: Scope) -> str | None:
    """Why this voter may not decide, or None if they may."""
    approvers = request.approvers
    if voter.standing == "guest":
        return f"{voter.name} is not a member of this run's tenant"
    if voter.standing == "code":
        if request.kind is RequestKind.IN_DOUBT or approvers is not None or request.terms.quorum > 1:
            return "only a person can decide this request"
        return None
    own_run = voter.requester == "yes" or (scope.user is not None and person_key(scope.user) == voter.name)
    if own_run and request.question is not None and request.question.plain and not request.governed:
        return None
    if approvers is None:
        return None if voter.standing == "operator" else "this request lists no approvers, so only operators decide it"
    if own_run and not request.terms.allow_self:
        return f"{voter.name} started this run and cannot decide its requests"
    # Someone who calls themselves `group:sre` is not that group.
    spellings = {"*", voter.alias, *(f"group:{group}" for group in voter.groups)}
    if not voter.name.startswith("group:"):
        spellings.add(voter.name)
    if not spellings.intersection(map(person_key, approvers)):
        return f"{voter.name} is not an approver of this request"
    open_to_own = request.terms.allow_self or (request.question and request.question.plain and not request.governed)
    if voter.requester == "perhaps" and not open_to_own:
        return f"{voter.name} cannot be told apart from whoever started this run; list their Slack ids in people"
    return None


def may_be_one_person(voter: Voter, other: str, others_slack_id_known: bool) -> bool:
    """An unlisted Slack user may be anyone whose Slack id is not known."""
    unlisted = voter.name.startswith("slack:") or other.startswith("slack:")
    return unlisted and not (voter.slack_id_known and others_slack_id_known)


def possible_double(voter: Voter, request: Request) -> str | None:
    for vote in request.votes:
        if may_be_one_person(voter, vote.by, vote.slack_id_known):
            return f"{voter.name} cannot be told apart from {vote.by}, who has approved; list their Slack ids in people"
    return None


def standing_votes(request: Request, today: Mapping[Vote, Voter], scope: Scope) -> tuple[Vote, ...]:
    """The votes of those who could still cast them, each under its voter's present name."""
    standing: dict[str, Vote] = {}
    for vote in request.votes:
        voter = today.get(vote)
        if voter is None:  # cast since the voters were looked up
            standing[vote.by] = vote
        elif objection(voter, request, scope) is None:
            standing[voter.name] = structs.replace(vote, by=voter.name, slack_id_known=voter.slack_id_known)
    return tuple(standing.values())
