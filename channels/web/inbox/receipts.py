"""What became of a decision. A page names it by its key, so it can be followed, and reloaded, without sending it."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from litestar import Response, get
from litestar.response import Redirect

from interlock.channels.view import contents
from interlock.channels.view.fields import Form
from interlock.channels.web.inbox.rendering import HEADERS
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.channels.web.inbox.standing import named_requests
from interlock.client.receipts import fate_of
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import UNKNOWN, Fate, Outcome, Receipt
from interlock.schemas.requests import RequestState

_DECIDES = re.compile(r"/selection|/requests/\w+", re.ASCII)
_NOTHING = "nothing"  # in place of a key, if a post failed before it had one
_MISSED = "Your decision did not count"
# The page's status, and the tone and heading of its notice.
RECEIPTS = {
    Outcome.ACCEPTED: (200, "good", "Your decision settled it"),
    Outcome.COUNTED: (200, "attention", "Counted, but not settled yet"),
    Outcome.QUEUED: (202, "attention", "Not confirmed yet"),
    Outcome.FORBIDDEN: (403, "bad", "You may not decide this"),
    Outcome.UNKNOWN_REQUEST: (404, "bad", _MISSED),
    Outcome.ALREADY_DECIDED: (409, "bad", _MISSED),
    Outcome.EXPIRED: (409, "bad", _MISSED),
    Outcome.INVALID: (422, "bad", "Your decision was refused"),
}


class Notice(NamedTuple):
    tone: str
    heading: str
    message: str


def key_of(visit: Visit, form: Form, request_ids: Iterable[str] = ()) -> str:
    """With the whole form in the key, going back and choosing otherwise cannot return the first choice's receipt."""
    key = fingerprint(form) + _mark(visit)
    visit.request.state.sent = [("sent", key), *(("request", each) for each in request_ids)]
    return key


def _mark(visit: Visit) -> str:
    """A decision can be looked up only as the voter who sent it. To another it must not seem to be missing."""
    return fingerprint(visit.identity.voter)[:8]


def posts_a_decision(request: WebRequest) -> bool:
    return request.method == "POST" and bool(_DECIDES.fullmatch(request.url.path))


def address_of(request: WebRequest) -> str:
    """The page that says what became of the decision that is being posted."""
    page = "/receipts" if request.url.path == "/selection" else request.url.path
    return f"{page}?{urlencode(request.state.get('sent', {'sent': _NOTHING}))}"


def go_to_receipt(request: WebRequest) -> Response[Any]:
    return Redirect(address_of(request), status_code=303, headers=HEADERS)


async def followed(visit: Visit, state: RequestState) -> dict[str, Any]:
    """What a request's page shows of the decision that its address names."""
    key = visit.request.query_params.get("sent")
    return {"sent": key, "receipt": await _notice(visit, state, await _fate(visit, state, key))} if key else {}


@get("/receipts")
async def show_receipts(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    states, key = await named_requests(visit), request.query_params.get("sent", "")
    fates = await asyncio.gather(*(_fate(visit, state, key) for state in states.values()))
    return await receipts_page(visit, f"/receipts?{request.url.query}", states, fates)


async def receipts_page(
    visit: Visit, address: str, states: dict[str, RequestState | None], fates: Sequence[Fate | None]
) -> Response[str]:
    rows = [
        (request_id, state, await _notice(visit, state, fate))
        for (request_id, state), fate in zip(states.items(), fates, strict=True)
    ]
    taken = (
        None
        if "forgotten" in fates or None in fates
        else sum(isinstance(fate, Receipt) and fate.taken for fate in fates)
    )
    return visit.page("receipts", rows=rows, taken=taken, address=address)


async def _fate(visit: Visit, state: RequestState | None, key: str) -> Fate | None:
    if key != _NOTHING and not key.endswith(_mark(visit)):
        return None
    return await fate_of(visit.identity.client, state.action.id, visit.identity.voter, key) if state else UNKNOWN


async def _notice(visit: Visit, state: RequestState | None, fate: Fate | None) -> Notice:
    if fate is None:
        return Notice("quiet", "Sent under another sign-in", "the run's timeline shows what became of that decision")
    if fate == "unsent":
        return Notice("bad", "Your decision was not stored", "to make it count, send it again")
    if isinstance(fate, Receipt) and fate.outcome is Outcome.COUNTED and fate.successor:
        state = await visit.identity.client.request(fate.successor)  # where the vote on an edit is
    settlement = state.settlement if state else None
    if isinstance(fate, Receipt) and not (settlement and fate.outcome in (Outcome.COUNTED, Outcome.QUEUED)):
        _, tone, heading = RECEIPTS[fate.outcome]
        return Notice(tone, heading, fate.message)
    if settlement is None:
        return Notice("quiet", "Your decision was stored", "the run's timeline shows what a worker makes of it")
    heading = "Counted" if isinstance(fate, Receipt) and fate.taken else "Stored"
    return Notice(settlement.outcome, f"{heading}; the request has closed", contents.outcome(settlement).rstrip("."))
