"""The pages on which requests are read and decided."""

import json
from typing import Any

import msgspec
from litestar import Response, get, post
from litestar.exceptions import NotFoundException, ValidationException

from interlock.channels.view import typed_answers
from interlock.channels.web.inbox import edits
from interlock.channels.web.inbox.fields import Form, read_answer
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Answer, Approve, Decision, Outcome
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.tokens import Right

_LISTED = 100
_STATUS = {
    Outcome.ACCEPTED: 200,
    Outcome.COUNTED: 200,
    Outcome.QUEUED: 202,
    Outcome.FORBIDDEN: 403,
    Outcome.UNKNOWN_REQUEST: 404,
    Outcome.ALREADY_DECIDED: 409,
    Outcome.EXPIRED: 409,
    Outcome.INVALID: 422,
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
    return _request_page(visit, await _find(visit), _STATUS[receipt.outcome], receipt=receipt, typed=typed)


@get("/requests/{request_id:str}/edit")
async def start_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    if state.settlement or not edits.editable(state.action):
        return _request_page(visit, state, 409, problem="This request cannot be edited.")
    return _edit_page(visit, state.action, {"whole": request.query_params.get("whole", "")})


@post("/requests/{request_id:str}/edit", status_code=200)
async def review_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    action = state.action
    if not edits.editable(action):
        return _request_page(visit, state, 409, problem="This request cannot be edited.")
    if "revise" in form:
        return _edit_page(visit, action, _draft(form))
    try:
        edit = edits.read_edit(action, form)
    except ValueError as error:
        return _edit_page(visit, action, form, 422, problem=str(error))
    # As ASCII JSON, the draft comes back from the page unchanged, so what is sent is what the diff showed.
    return visit.page("confirm", action=action, diff=edits.diff(action, edit), draft=json.dumps(form))


def _decision(action: PendingAction, form: Form) -> Decision:
    match form.get("verdict"):
        case "approve":
            return Approve()
        case "always":
            return Approve(always=True)
        case "reject":
            return typed_answers.refusal(action.question, form.get("reason", ""))
        case "answer":
            return Answer(read_answer(action, form))
        case "edit":
            return edits.read_edit(action, _draft(form))
    raise ValueError("the form names no decision")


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


def _edit_page(
    visit: Visit, action: PendingAction, typed: Form, status: int = 200, *, problem: str = "", refusal: str = ""
) -> Response[str]:
    whole = bool(typed.get("whole"))
    fields = edits.edit_fields(action, whole=whole)
    return visit.page(
        "edit", status, action=action, fields=fields, whole=whole, typed=typed, problem=problem, refusal=refusal
    )
