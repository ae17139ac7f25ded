"""The pages on which requests are read and decided."""

import json
from typing import Any

import msgspec
from litestar import Response, get, post
from litestar.exceptions import NotFoundException, ValidationException
from msgspec import structs

from interlock.channels.view import edits
from interlock.channels.view.fields import Form, answer_fields, read_answer
from interlock.channels.view.granting import fixable, grant_from
from interlock.channels.view.offers import offers, refusal
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Answer, Approve, Decision, Grant, Outcome
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.tokens import Right

_LISTED = 100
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


@get("/")
async def waiting(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    actions = await visit.identity.client.pending(limit=_LISTED + 1)
    return visit.page("waiting", actions=actions[:_LISTED], more=len(actions) > _LISTED)


@get("/requests/{request_id:str}")
async def show_request(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    return _request_page(visit, await _find(visit))


@post("/requests/{request_id:str}")
async def decide(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    try:
        decision = _decision(state.action, form)
    except ValueError as error:
        return _request_page(visit, state, 422, problem=str(error), typed=form)
    await visit.require_fresh(decision, form, f"/requests/{state.action.id}", state)
    receipt = await visit.identity.client.decide(
        state.action.id,
        decision,
        by=visit.identity.voter,
        digest=form.get("digest", ""),
        # With the whole form in the key, going back and choosing otherwise cannot return the first choice's receipt.
        idempotency_key=fingerprint(form),
    )
    typed = {} if receipt.taken else form
    if receipt.outcome is Outcome.INVALID and form["verdict"] == "edit":
        return _edit_page(visit, state.action, _draft(form), 422, refusal=receipt.message)
    status, *notice = RECEIPTS[receipt.outcome]
    return _request_page(visit, await _find(visit), status, receipt=(*notice, receipt.message), typed=typed)


@get("/requests/{request_id:str}/edit")
async def start_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    if state.settlement or "edit" not in offers(state.action):
        return _request_page(visit, state, 409, problem="This request cannot be edited.")
    return _edit_page(visit, state.action, {"whole": request.query_params.get("whole", "")})


@post("/requests/{request_id:str}/edit", status_code=200)
async def review_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    action = state.action
    if "edit" not in offers(action):
        return _request_page(visit, state, 409, problem="This request cannot be edited.")
    if "revise" in form:
        return _edit_page(visit, action, _draft(form))
    try:
        edit = _edit(action, form)
    except ValueError as error:
        return _edit_page(visit, action, form, 422, problem=str(error))
    # As ASCII JSON, the draft comes back from the page unchanged, so what is sent is what the diff showed.
    return visit.page("confirm", action=action, diff=edits.diff(action, edit), draft=json.dumps(form))


def _decision(action: PendingAction, form: Form) -> Decision:
    note = form.get("note", "").strip()
    match verdict := form.get("verdict"):
        case "approve" | "always" | "override":
            return Approve(always=verdict == "always", note=note, override=verdict == "override")
        case "grant":
            return Approve(note=note, grant=_grant(action, form))
        case "proposed":  # as the page showed it, since its proposer may have changed it
            return Approve(note=note, grant=msgspec.convert(read_exactly(form.get("proposed", "")), Grant))
        case "reject":
            return refusal(action, form.get("reason", ""))
        case "answer":
            return Answer(read_answer(answer_fields(action), form))
        case "edit":
            edit = _edit(action, _draft(form))
            return structs.replace(edit, note=note) if isinstance(edit, Approve) else edit
    raise ValueError("the form names no decision")


def _grant(action: PendingAction, form: Form) -> Grant:
    same = [name for place, name in enumerate(fixable(action)) if form.get(f"same-{place}")]
    return grant_from(action, same=same, **{name: form.get(name, "") for name in ("duration", "uses", "when")})


def _edit(action: PendingAction, form: Form) -> Approve | Answer:
    edit = edits.read_edit(action, form, whole=bool(form.get("whole")))
    if edit == Approve():
        raise ValueError("nothing was changed; to approve it as it is, cancel the edit")
    return edit


def _draft(form: Form) -> Form:
    try:
        return msgspec.convert(read_exactly(form.get("draft", "")), dict[str, str])
    except ValueError as error:
        raise ValidationException(f"The form holds no edit: {error}") from None


async def _find(visit: Visit) -> RequestState:
    state = await visit.identity.client.request(visit.request.path_params["request_id"])
    if state is None:
        raise NotFoundException("There is no such request in your tenant")
    return state


def _request_page(visit: Visit, state: RequestState, status: int = 200, **context: Any) -> Response[str]:
    shown = {"action": state.action, "settlement": state.settlement, "receipt": None}
    return visit.page("request", status, **shown | context)


def _edit_page(visit: Visit, action: PendingAction, typed: Form, status: int = 200, **context: str) -> Response[str]:
    whole = bool(typed.get("whole"))
    shown = {"action": action, "fields": edits.edit_fields(action, whole=whole), "whole": whole, "refusal": ""}
    return visit.page("edit", status, typed=typed, **shown | context)
