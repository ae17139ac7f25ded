"""Deciding several requests at once: all of them in full on one page, and then a receipt for each."""

import asyncio
from collections.abc import Collection

from litestar import Response, get, post
from litestar.exceptions import ValidationException

from interlock.channels.view.together import goes_with_others
from interlock.channels.web.inbox.deciding import RECEIPTS
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Approve, Decision, Reject
from interlock.schemas.ids import parse_request_id
from interlock.schemas.limits import MAX_DECIDED_AT_ONCE
from interlock.schemas.requests import RequestState
from interlock.schemas.tokens import Right


@get("/selection")
async def review_selection(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    visit.identity.require(Right.DECIDE)
    chosen = dict.fromkeys(filter(None, map(parse_request_id, request.query_params.getall("request", []))))
    states = await _find_all(visit, chosen)
    actions = [each.action for each in states if each and not each.settlement and goes_with_others(each.action)]
    return visit.page("selection", actions=actions, left_out=len(chosen) - len(actions))


@post("/selection", status_code=200)
async def decide_selection(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    digests = {name: digest for name, digest in form.items() if parse_request_id(name)}
    note = form.get("note", "").strip()
    decisions: dict[str, Decision] = {
        "approve": Approve(note=note),
        "override": Approve(note=note, override=True),
        "reject": Reject(form.get("reason", "").strip()),
    }
    if not digests or form.get("verdict") not in decisions:
        raise ValidationException("The form names no decision, or no request")
    states = await _find_all(visit, digests)
    back = "/selection?" + "&".join(f"request={state.action.id}" for state in states if state)
    await visit.require_fresh(decisions[form["verdict"]], form, back, *states)
    receipts = await visit.identity.client.decide_many(
        digests, decisions[form["verdict"]], by=visit.identity.voter, idempotency_key=fingerprint(form)
    )
    rows = [
        (request_id, state, receipt, *RECEIPTS[receipt.outcome][1:])
        for request_id, state, receipt in zip(digests, states, receipts, strict=True)
    ]
    return visit.page("receipts", rows=rows, taken=sum(receipt.taken for receipt in receipts))


async def _find_all(visit: Visit, request_ids: Collection[str]) -> list[RequestState | None]:
    if len(request_ids) > MAX_DECIDED_AT_ONCE:
        raise ValidationException(f"Select at most {MAX_DECIDED_AT_ONCE:,} requests")
    return await asyncio.gather(*map(visit.identity.client.request, request_ids))
