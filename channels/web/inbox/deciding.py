"""The pages on which requests are read and decided."""

import re
from typing import Any

import msgspec
from litestar import Response, get, post
from litestar.exceptions import NotFoundException

from interlock.agents.requesters import recognise_in
from interlock.channels.view import edits
from interlock.channels.view.fields import Form, answer_fields, read_answer
from interlock.channels.view.granting import fixable, grant_from
from interlock.channels.view.offers import offers, parameters_of, refusal
from interlock.channels.view.standing import Standing, standing_of
from interlock.channels.web.access import access_of
from interlock.channels.web.inbox import receipts
from interlock.channels.web.inbox.drafts import Draft
from interlock.channels.web.inbox.sequel import sequel_of
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.channels.web.inbox.standing import NO_SUCH_REQUEST
from interlock.schemas.decisions import Answer, Approve, Decision, Grant, Outcome
from interlock.schemas.exact import read_exactly
from interlock.schemas.requests import PendingAction, RequestState
from interlock.schemas.tokens import Right

_FIRST_ROWS = 2


@get("/requests/{request_id:str}")
async def show_request(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    state = await _find(visit)
    return await _request_page(visit, state, **await receipts.followed(visit, state))


@post("/requests/{request_id:str}")
async def decide(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    if "more" in form:
        return await _request_page(visit, state, typed={**form, "rows": form["more"]})
    draft = _draft(visit, state.action, form) if form.get("verdict") == "edit" else None
    try:
        decision = draft.decision(form.get("note", "").strip()) if draft else _decision(state.action, form)
    except ValueError as error:
        return await _request_page(visit, state, 422, problem=str(error), typed=form)
    diff = list(edits.diff(state.action, draft.read())) if draft and state.action.fresh_sign_in else []
    await visit.require_fresh(decision, form, f"/requests/{state.action.id}", state, diff=diff)
    receipt = await visit.identity.client.decide(
        state.action.id,
        decision,
        by=visit.identity.voter,
        digest=form.get("digest", ""),
        idempotency_key=receipts.key_of(visit, form),
    )
    if receipt.taken or receipt.outcome is Outcome.QUEUED:
        return receipts.go_to_receipt(request)
    if receipt.outcome is Outcome.INVALID and draft:
        return _edit_page(visit, draft, 422, refusal=receipt.message)
    status, *notice = receipts.RECEIPTS[receipt.outcome]
    return await _request_page(visit, await _find(visit), status, receipt=(*notice, receipt.message), typed=form)


@get("/requests/{request_id:str}/edit")
async def start_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    if state.settlement or "edit" not in offers(state.action):
        return await _request_page(visit, state, 409, problem="This request cannot be edited.")
    if "edit" not in (await standing_at(visit, state)).offered:
        return await _request_page(visit, state, 403)
    return _edit_page(visit, _draft(visit, state.action, {"whole": request.query_params.get("whole", "")}))


@post("/requests/{request_id:str}/edit", status_code=200)
async def review_edit(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    form = await visit.form()
    visit.identity.require(Right.DECIDE)
    state = await _find(visit)
    action = state.action
    if "edit" not in offers(action):
        return await _request_page(visit, state, 409, problem="This request cannot be edited.")
    draft = _draft(visit, action, form)
    try:
        if "switch" in form:
            draft.switch()
        elif "revise" not in form:
            diff = edits.diff(action, draft.read())
            return visit.page("confirm", action=action, diff=diff, draft=draft.as_json(), typed=draft.form)
    except ValueError as error:
        return _edit_page(visit, draft, 422, problem=str(error))
    return _edit_page(visit, draft)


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
            return Answer(read_answer(answer_fields(action, rows=_rows(form)), form))
    raise ValueError("the form names no decision")


def _grant(action: PendingAction, form: Form) -> Grant:
    same = [name for place, name in enumerate(fixable(action)) if form.get(f"same-{place}")]
    return grant_from(action, same=same, **{name: form.get(name, "") for name in ("duration", "uses", "when")})


def _rows(form: Form) -> int:
    """How many rows a list of records has on the page."""
    return int(rows) if re.fullmatch("[1-9][0-9]{0,2}", rows := form.get("rows", "")) else _FIRST_ROWS


def _draft(visit: Visit, action: PendingAction, form: Form) -> Draft:
    schema = parameters_of(action, access_of(visit.request).deployment)
    return Draft.of(action, schema, form, visit.identity.client.connection.vault)


async def standing_at(visit: Visit, state: RequestState) -> Standing:
    if state.settlement is None and Right.DECIDE in visit.identity.token.rights:
        head = await visit.identity.client.connection.load(state.action.run_id)
        if head and (request := head.run.request(state.action.id)):
            try:
                voter = await recognise_in(head.run, visit.identity.voter, access_of(visit.request).deployment.people)
            except Exception:  # the app's own code
                return Standing(offers(state.action), "You could not be looked up", "a decision may be refused")
            return standing_of(voter, request, head.run)
    return Standing(offers(state.action))


async def _find(visit: Visit) -> RequestState:
    state = await visit.identity.client.request(visit.request.path_params["request_id"])
    if state is None:
        raise NotFoundException(NO_SUCH_REQUEST)
    return state


async def _request_page(visit: Visit, state: RequestState, status: int = 200, **context: Any) -> Response[str]:
    shown = {"action": state.action, "settlement": state.settlement, "receipt": None}
    standing, sequel = await standing_at(visit, state), await sequel_of(state, visit.identity.client)
    rows = _rows(context.get("typed", {}))
    return visit.page("request", status, standing=standing, sequel=sequel, rows=rows, **shown | context)


def _edit_page(visit: Visit, draft: Draft, status: int = 200, **context: str) -> Response[str]:
    shown = {"action": draft.action, "draft": draft, "refusal": ""}
    return visit.page("edit", status, typed=draft.form, **shown | context)
