"""Whether a call in doubt ran again, once its request has closed."""

from typing import NamedTuple

from interlock.client.async_client import AsyncClient
from interlock.schemas.ids import locate_request
from interlock.schemas.journal import Kind
from interlock.schemas.requests import RequestKind, RequestState, Settled

_NOT_AGAIN = "It did not run again"


class Sequel(NamedTuple):
    text: str
    at: float | None = None
    final: bool = True


async def sequel_of(state: RequestState, client: AsyncClient) -> Sequel | None:
    if state.action.kind is not RequestKind.IN_DOUBT or state.settlement is None:
        return None
    if state.settlement.outcome is not Settled.APPROVED:
        return Sequel(_NOT_AGAIN)
    # An approval is no start: the gates may still stop the call, or the run may end first.
    run_id, seq = locate_request(state.action.id)
    opening, *later = [record for record in await client.journal(run_id) if record.seq >= seq]
    for record in later:
        its_own = record.facts.get("call") == opening.facts["call"]
        if its_own and record.kind is Kind.CALL_STARTED:
            return Sequel("It ran again", record.at / 1000)
        if record.kind is Kind.RUN_ENDED or (its_own and record.kind in (Kind.CALL_DENIED, Kind.CALL_FINISHED)):
            return Sequel(_NOT_AGAIN)
    return Sequel("It has not started again yet", final=False)
