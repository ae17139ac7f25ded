"""What a person is told about their press."""

from interlock.client.async_client import AsyncClient
from interlock.schemas.decisions import Outcome, Receipt, Voter
from interlock.schemas.requests import RequestState

UNCONFIRMED = "Interlock could not confirm that, so do not count on it. If the card does not change, try again."
STORED = "Your decision is stored, but its outcome is not known yet. The card will show it."
_LEADS = {
    Outcome.ACCEPTED: "Done",
    Outcome.COUNTED: "Counted",
    Outcome.ALREADY_DECIDED: "Too late",
    Outcome.EXPIRED: "Too late",
    Outcome.FORBIDDEN: "Refused",
    Outcome.INVALID: "Not accepted",
    Outcome.UNKNOWN_REQUEST: "Not accepted",
    Outcome.QUEUED: "Not decided yet",
}


def in_words(receipt: Receipt) -> str:
    return f"{_LEADS[receipt.outcome]}: {receipt.message}."


async def revoke(client: AsyncClient, state: RequestState, voter: Voter) -> tuple[str, str | None]:
    """The reply, and what to announce. The client revokes on anyone's word, so who may is settled here.

    `voter` is as the app's people recognise them.
    """
    action, grant = state.action, state.settlement.grant if state.settlement else None
    if grant is None:
        return "This request gave no grant.", None
    if voter.standing != "member" or not voter.is_among((*grant.by, *(action.approvers or ()), *action.break_glass)):
        return "Refused: only those who may approve or override this request may revoke its grant.", None
    if not await client.grants.revoke(grant.id, by=voter):
        return f"Too late: {grant.id} has expired, is used up or has been revoked.", None
    return f"Done: no more calls start under {grant.id}.", f"{voter.name} revoked {grant.id}, for {grant.tool}."
