"""Acting on the entries of an AG-UI resume. Sent again, they find their requests closed and do nothing."""

from collections.abc import Sequence

from ag_ui import core as ag

from interlock.channels.web.agui.interrupts import decision_in
from interlock.channels.web.chat.end_user import EndUser, Found
from interlock.channels.web.chat.views import plain_receipt
from interlock.schemas.decisions import Outcome, Receipt
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.limits import MAX_CALLS_PER_TURN
from interlock.schemas.requests import Settled
from interlock.schemas.scope import Scope
from interlock.schemas.tokens import Right


class Refused(Exception):
    def __init__(self, receipt: Receipt) -> None:
        self.receipt = receipt


async def resume(
    user: EndUser, scope: Scope, entries: Sequence[ag.ResumeEntry], *, moves_on: bool
) -> tuple[str, float]:
    """Gives the run, and when it was interrupted. With `moves_on` a message follows, so a late answer is no fault."""
    if len(entries) > MAX_CALLS_PER_TURN + 1:  # one for each call, and a breakpoint
        raise StateError("resume has more entries than a run has interrupts", code=ErrorCode.TOO_LARGE)
    answered = [(entry, await user.request(entry.interrupt_id)) for entry in entries]
    actions = [found.action for _, found in answered]
    run_id, interrupted_at = actions[0].root_run_id, max(action.opened_at for action in actions)
    if any(action.scope != scope or action.root_run_id != run_id for action in actions):
        raise StateError(code=ErrorCode.UNKNOWN_REQUEST)
    if len(ids := {action.id for action in actions}) < len(actions):
        raise StateError("resume names an interrupt twice", code=ErrorCode.BAD_REQUEST)
    interrupt = (await user.find(run_id)).interrupt
    for other in interrupt.pendings if interrupt else ():
        if other.id not in ids and other.opened_at <= interrupted_at and (await user.request(other.id)).due:
            raise StateError(f"resume must answer every interrupt, and lacks {other.id}", code=ErrorCode.BAD_REQUEST)
    if not moves_on:
        for entry, found in answered:
            _refuse_if_late(entry, found)

    still_open = [(entry, found) for entry, found in answered if found.settlement is None]
    if any(entry.payload is not None and not found.permitted for entry, found in still_open):
        raise Refused(plain_receipt(Outcome.FORBIDDEN))
    decisions = [(found, decision_in(entry, found.action.question)) for entry, found in still_open if found.due]
    for found, decision in decisions:
        receipt = await user.decide(found, decision, digest=found.action.digest)
        if not receipt.taken and receipt.outcome is not Outcome.ALREADY_DECIDED:
            raise Refused(receipt)
    if any(entry.status == "cancelled" and not found.due for entry, found in still_open):
        user.identity.require(Right.CHAT, Right.CANCEL)
        await user.identity.client.cancel(run_id, by=user.identity.voter, reason="its user stopped waiting")
    return run_id, interrupted_at


def _refuse_if_late(entry: ag.ResumeEntry, found: Found) -> None:
    expired = found.settlement is not None and found.settlement.outcome is Settled.EXPIRED
    if expired and found.due and entry.status == "resolved":
        raise Refused(plain_receipt(Outcome.EXPIRED))
