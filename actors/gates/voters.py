"""Who a voter is today: their one name, their groups, and whether the run is their own."""

from collections.abc import Iterable

from msgspec import structs

from interlock.actors.runtime.job import Job
from interlock.agents.callbacks import call_within
from interlock.agents.requesters import recognise_in
from interlock.schemas.accounts import ProviderUnavailableError
from interlock.schemas.authority import standing_votes
from interlock.schemas.decisions import Voter
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.requests import Request, RequestKind, Vote
from interlock.schemas.terms import Terms


async def recognise(job: Job, voter: Voter) -> Voter:
    """Raises whatever the app's people lookup does."""
    return await recognise_in(job.run, voter, job.services.people)


async def earlier_voters(job: Job, request: Request) -> dict[Vote, Voter]:
    """A vote counts only while it would be accepted again."""
    return {vote: await _today(job, vote.voter, request.approvers) for vote in request.votes}


async def all_still_approvers(job: Job, names: Iterable[str], terms: Terms) -> bool:
    """For a grant, or an approval that covers a whole session. Only its givers' names were kept."""
    if terms.approvers is None and job.services.people.sign_in is None:
        return True
    request = Request(
        kind=RequestKind.APPROVAL, terms=terms, escalated=True, votes=tuple(Vote(by, "", 0) for by in names)
    )
    try:
        standing = standing_votes(request, await earlier_voters(job, request), job.run.scope)
    except ProviderUnavailableError:  # so a person is asked
        return False
    return structs.replace(request, votes=standing).is_met()


async def _today(job: Job, voter: Voter, approvers: tuple[str, ...] | None) -> Voter:
    """What a channel has vouched for, such as a Slack user group, that channel is asked about again."""
    if approvers is not None:
        known = await recognise(job, structs.replace(voter, groups=()))
        channels = job.services.channels.values()
        answers = [await call_within(CHECK_TIMEOUT, each.vouch_for, known, approvers) for each in channels]
        if vouched := [answer for answer in answers if answer is not None]:
            voter = max(vouched, key=lambda each: (each.standing != "guest", len(each.groups)))
    return await recognise(job, voter)
