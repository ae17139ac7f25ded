"""What one person can do about an open request. The worker judges each decision again."""

from typing import NamedTuple

from interlock.channels.view.offers import Act, offers
from interlock.schemas.authority import objection, possible_double
from interlock.schemas.decisions import Voter
from interlock.schemas.requests import Request
from interlock.schemas.run import Run

_VOTES = ("approve", "always", "grant", "answer")


class Standing(NamedTuple):
    """With a `headline`, `reason` says why something is not offered."""

    offered: dict[Act, str]
    headline: str = ""
    reason: str = ""


def standing_of(voter: Voter, request: Request, run: Run) -> Standing:
    """`voter` has been recognised in the run."""
    offered = offers(run.show(request))
    if objection(voter, request, run.scope, override=True):
        offered.pop("override", None)
    if reason := objection(voter, request, run.scope):
        alone: dict[Act, str] = {act: label for act, label in offered.items() if act == "override"}
        return Standing(alone, "You can only override this" if alone else "You may not decide this", reason)
    if vote := next((vote for vote in request.votes if vote.by == voter.name), None):
        if vote.result is None and not (vote.always or vote.grant):  # or a plain approval would change their vote
            del offered["approve"]
        headline = "You have approved this" if vote.result is None else "You have voted"
        return Standing(offered, headline, "it waits for others, and another decision replaces yours")
    if reason := possible_double(voter, request):
        return Standing({act: offered[act] for act in offered if act not in _VOTES}, "You cannot add a vote", reason)
    return Standing(offered)
