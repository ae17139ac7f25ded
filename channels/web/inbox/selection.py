"""Deciding several requests at once: all of them in full on one page, and then a receipt for each."""

import asyncio
from functools import partial

from litestar import Response, get, post
from litestar.exceptions import ValidationException

from interlock.channels.view.together import goes_with_others
from interlock.channels.web.inbox import receipts
from interlock.channels.web.inbox.deciding import standing_at
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.channels.web.inbox.standing import find_all, named_requests
from interlock.schemas.decisions import Approve, Decision, Reject
from interlock.schemas.ids import parse_request_id
from interlock.schemas.tokens import Right


@get("/selection")
async def review_selection(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    visit.identity.require(Right.DECIDE)
    chosen = await named_requests(visit)
    fitting = [each for each in chosen.values() if each and not each.settlement and goes_with_others(each.action)]
    standings = await asyncio.gather(*(standing_at(visit, each) for each in fitting))
    actions = [each.action for each, standing in zip(fitting, standings, strict=True) if standing.offered]
    offered = {act for standing in standings for act in standing.offered}
    return visit.page("selection", actions=actions, offered=offered, left_out=len(chosen) - len(actions))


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
    states, key = await find_all(visit, digests), receipts.key_of(visit, form, digests)
    back = "/selection?" + "&".join(f"request={state.action.id}" for state in states.values() if state)
    await visit.require_fresh(decisions[form["verdict"]], form, back, *states.values())
    decide = partial(visit.identity.client.decide, by=visit.identity.voter, idempotency_key=key)
    fates = await asyncio.gather(*(decide(each, decisions[form["verdict"]], digest=digests[each]) for each in digests))
    # No redirect, since a proxy may refuse a header that names so many requests.
    return await receipts.receipts_page(visit, receipts.address_of(request), states, fates)
