"""Whether a voter is the one who started a run."""

from msgspec import structs

from interlock.agents.people import People
from interlock.schemas.authority import may_be_one_person
from interlock.schemas.decisions import Voter
from interlock.schemas.run import Run


async def recognise_in(run: Run, voter: Voter, people: People) -> Voter:
    """Raises whatever the app's people lookup does."""
    voter = await people.recognise(voter, run.scope.tenant)
    if voter.standing == "code":
        return voter
    names = [name for name in (run.scope.user, *run.requesters) if name]
    requesters = [await people.recognise(Voter(name, standing="guest"), run.scope.tenant) for name in names]
    if any(voter.name == each.name for each in requesters):
        return structs.replace(voter, requester="yes")
    unsure = any(may_be_one_person(voter, each) for each in requesters)
    return structs.replace(voter, requester="perhaps" if unsure else "no")
