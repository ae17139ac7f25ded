"""What the inbox calls requests, buttons and receipts."""

from typing import NamedTuple

from interlock.channels.view.narration import Tone
from interlock.schemas.decisions import Outcome
from interlock.schemas.requests import PendingAction, RequestKind


class Wording(NamedTuple):
    """A request has a button for each verdict that has words."""

    heading: str
    approve: str = ""
    answer: str = ""
    reject: str = "Decline to answer"


_BY_KIND = {
    RequestKind.APPROVAL: Wording("Approval needed", "Approve", reject="Reject"),
    RequestKind.BREAKPOINT: Wording("Breakpoint", "Continue the run", reject="Do not continue"),
    RequestKind.IN_DOUBT: Wording("In doubt", "Run it again", "Record this result", "Give the call up"),
}
_BY_FORM = {
    "input": Wording("Question", answer="Send answer"),
    "select": Wording("Choice", answer="Send choice"),
    "secret": Wording("Credential needed", answer="Send credential"),
    "review": Wording("Review", "Approve as written", reject="Reject"),
    "authorize": Wording("Authorization needed", "Allow", reject="Deny"),
    "interrupt": Wording("Question", answer="Send answer"),
}

RECEIPTS: dict[Outcome, tuple[Tone, str]] = {
    Outcome.ACCEPTED: ("good", "Your decision settled it"),
    Outcome.COUNTED: ("attention", "Counted, but not settled yet"),
    Outcome.QUEUED: ("attention", "Not confirmed yet"),
    Outcome.ALREADY_DECIDED: ("bad", "Your decision did not count"),
    Outcome.EXPIRED: ("bad", "Your decision did not count"),
    Outcome.FORBIDDEN: ("bad", "You may not decide this"),
    Outcome.INVALID: ("bad", "Your decision was refused"),
    Outcome.UNKNOWN_REQUEST: ("bad", "Your decision did not count"),
}


def wording(action: PendingAction) -> Wording:
    return _BY_KIND[action.kind] if action.question is None else _BY_FORM[action.question.form]
