"""Who may decide a request."""

from interlock.schemas.decisions import Voter
from interlock.schemas.requests import Request, RequestKind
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
    own_run = scope.user is not None and person_key(scope.user) in (voter.name, voter.alias)
    if own_run and request.question is not None and request.question.plain:
        return None
    if approvers is None:
        return None if voter.standing == "operator" else "this request lists no approvers, so only operators decide it"
    if own_run and not request.terms.allow_self:
        return f"{voter.name} started this run and cannot decide its requests"
    # Someone who calls themselves `group:sre` is not that group.
    spellings = {"*", voter.alias, *(f"group:{group}" for group in voter.groups)}
    if not voter.name.startswith("group:"):
        spellings.add(voter.name)
    return None if spellings.intersection(approvers) else f"{voter.name} is not an approver of this request"


def possible_double(voter: Voter, request: Request) -> str | None:
    """An unlisted Slack user and someone whose Slack id is not known may be one person, so they make no quorum."""
    for vote in request.votes:
        pair = (vote.by, vote.slack_id_known), (voter.name, voter.slack_id_known)
        if any(name.startswith("slack:") for name, _ in pair) and not all(known for _, known in pair):
            return f"{voter.name} cannot be told apart from {vote.by}, who has approved; list their Slack ids in people"
    return None
