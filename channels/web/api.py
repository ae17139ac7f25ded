"""The JSON API under /v1."""

from functools import cache
from typing import Annotated, Any

from litestar import Litestar, Response, Router, delete, get, post
from litestar.connection import ASGIConnection
from litestar.datastructures import CacheControlHeader
from litestar.handlers import BaseRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from litestar.params import FromPath, FromQuery, HeaderParameter, JSONBody
from litestar.response import Stream

from interlock.channels.web import asks, bodies, calls, usage
from interlock.channels.web.access import access_of, bearer_of
from interlock.channels.web.agui.route import agui
from interlock.channels.web.bodies import ApiRequest, Approval, Rejection, Reply, respond
from interlock.channels.web.chat.end_user import EndUser
from interlock.channels.web.event_stream import event_stream
from interlock.channels.web.routes import After, IdempotencyKey, Limit, Name, route
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Outcome, Receipt
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.grants import ActiveGrant
from interlock.schemas.requests import PendingAction, RequestKind, RequestState
from interlock.schemas.results import RunResult, RunSummary
from interlock.schemas.returnable import in_full
from interlock.schemas.run import LIVE, RunStatus
from interlock.schemas.scope import Scope
from interlock.schemas.tokens import Right

_READ_OR_CHAT = Right.READ, Right.CHAT
_RECEIPT_STATUSES = {
    Outcome.ACCEPTED: 200,
    Outcome.COUNTED: 200,
    Outcome.QUEUED: 202,
    Outcome.FORBIDDEN: 403,
    Outcome.ALREADY_DECIDED: 409,
    Outcome.EXPIRED: 410,
    Outcome.INVALID: 422,
}


async def _authenticate(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """Runs before the body is read."""
    identity = await bearer_of(connection)
    if rights := handler.opt.get("rights"):
        identity.require(*rights)
    connection.scope["auth"] = identity


def _end_user(request: ApiRequest) -> EndUser | None:
    return EndUser(access_of(request), request.auth) if request.auth.token.is_chat else None


def _own_view(view: object) -> Response[Any]:
    """In place of the type that the route documents, of which it has only some fields."""
    return respond(view)


@post(
    "/runs",
    status_code=202,
    request_max_body_size=bodies.MAX_SUBMISSION_BYTES,
    **route((Right.SUBMIT, Right.CHAT), "submit_run", 409, 413, 422, 429),
)
async def submit(
    request: ApiRequest, data: JSONBody[bodies.Submission], key: IdempotencyKey = None
) -> Response[bodies.Submitted]:
    """Stores a run for the token's person. The same key and body from this person give the same run."""
    caller = request.auth
    access_of(request).check_agent(caller, data.agent)
    if data.metadata and caller.token.is_chat:
        raise StateError("a chat token cannot set metadata, which rules and gates trust", code=ErrorCode.FORBIDDEN)
    run_id = await caller.client.submit(
        data.agent,
        data.input,
        files=[upload.file() for upload in data.files],
        scope=Scope(caller.token.tenant, caller.token.person, data.session),
        idempotency_key=None if key is None else fingerprint("http", caller.token.person, key),
        metadata=data.metadata,
    )
    return Response(bodies.Submitted(run_id), headers={"Location": f"/v1/runs/{run_id}"})


@get("/runs", **route(_READ_OR_CHAT, "list_runs", 404))
async def list_runs(
    request: ApiRequest,
    status: FromQuery[RunStatus | None] = None,
    agent: FromQuery[str | None] = None,
    user: Name = None,
    after: After = None,
    limit: Limit = 100,
) -> Response[list[RunSummary]]:
    """The tenant's runs, newest first."""
    if own := _end_user(request):
        return _own_view(await own.runs(status=status, agent=agent, user=user, after=after, limit=limit))
    return respond(await request.auth.client.runs(status=status, agent=agent, user=user, after=after, limit=limit))


@get("/runs/{run_id:str}", **route(_READ_OR_CHAT, "get_run", 404))
async def read_run(request: ApiRequest, run_id: FromPath[str]) -> Response[RunResult]:
    """Where a run stands."""
    if own := _end_user(request):
        return _own_view(await own.show(await own.find(run_id)))
    return respond(await request.auth.client.get(run_id))


@post(
    "/runs/{run_id:str}/cancel",
    status_code=200,
    **route((Right.CANCEL, Right.CHAT), "cancel_run", 404, 413, queued=dict),
)
async def cancel(
    request: ApiRequest, run_id: FromPath[str], data: JSONBody[bodies.Cancellation | None] = None
) -> Response[dict[str, str]]:
    """Ends a run and closes its requests. Gives its id and status only, since the token may lack the read right."""
    caller = request.auth
    if own := _end_user(request):
        await own.find(run_id)
    result = await caller.client.cancel(run_id, by=caller.voter, reason=data.reason if data else "")
    return respond({"run_id": result.run_id, "status": result.status}, 202 if result.status in LIVE else 200)


@post("/runs/{run_id:str}/retry", status_code=202, **route(Right.SUBMIT, "retry_run", 404, 409, 422, 429))
async def retry(request: ApiRequest, run_id: FromPath[str]) -> bodies.Submitted:
    """Queues a failed run to go on from its last record. Another person's run also takes the cancel right."""
    caller = request.auth
    if (await caller.client.get(run_id)).scope.user != caller.token.person:
        caller.require(Right.CANCEL)
    return bodies.Submitted(await caller.client.retry(run_id, by=caller.voter))


@get("/runs/{run_id:str}/events", media_type="text/event-stream", **route(_READ_OR_CHAT, "follow_run", 404))
async def events(
    request: ApiRequest,
    run_id: FromPath[str],
    after: Annotated[int, HeaderParameter(name="Last-Event-ID", ge=0, le=2**31)] = 0,
) -> Stream:
    """The run's journal and its model's text as server-sent events, until the run ends."""
    caller, own = request.auth, _end_user(request)
    run = await (own.find(run_id) if own else caller.client.get(run_id))
    following = (own or caller.client).events(run.run_id, after=after)
    return event_stream(access_of(request), caller, following)


@get("/runs/{run_id:str}/audit", **route(Right.AUDIT, "audit_run", 404))
async def audit(request: ApiRequest, run_id: FromPath[str]) -> list[dict[str, Any]]:
    """A run's audit records and the trailer that seals them."""
    return await request.auth.client.audit(run_id)


@get("/runs/{run_id:str}/files/{digest:str}", media_type="*/*", **route(_READ_OR_CHAT, "get_file", 404))
async def read_file(request: ApiRequest, run_id: FromPath[str], digest: FromPath[str]) -> Response[bytes]:
    """The bytes of an image or a PDF of the run or its session."""
    file = await (_end_user(request) or request.auth.client).file(run_id, digest)
    return Response(file.data, media_type=file.media_type, headers={"Content-Disposition": "attachment"})


@get("/requests", **route(Right.READ, "list_pending", 404))
async def pending(
    request: ApiRequest,
    agent: Name = None,
    tool: Name = None,
    kind: FromQuery[RequestKind | None] = None,
    user: Name = None,
    after: After = None,
    limit: Limit = 100,
) -> Response[list[PendingAction]]:
    """The tenant's open requests, oldest first."""
    return respond(
        await request.auth.client.pending(agent=agent, tool=tool, kind=kind, user=user, after=after, limit=limit)
    )


@get("/requests/{request_id:str}", **route(Right.READ, "get_request", 404))
async def read_request(request: ApiRequest, request_id: FromPath[str]) -> Response[RequestState]:
    """A request, with how it closed if it has."""
    found = await request.auth.client.request(request_id)
    if found is None:
        raise StateError(code=ErrorCode.UNKNOWN_REQUEST)
    return respond(found)


@post(
    "/requests/{request_id:str}/decision",
    status_code=200,
    **route((Right.DECIDE, Right.CHAT), "decide", 404, 409, 410, 413, 422, queued=Receipt),
)
async def decide(
    request: ApiRequest,
    request_id: FromPath[str],
    data: JSONBody[Approval | Rejection | Reply],
    key: IdempotencyKey = None,
) -> Response[Receipt]:
    """Decides as the token's person. With `digest`, the decision counts only for a request with that digest."""
    caller = request.auth
    if own := _end_user(request):
        receipt = await own.decide(await own.request(request_id), data.decision(), digest=data.digest, key=key)
    else:
        receipt = await caller.client.decide(
            request_id, data.decision(), by=caller.voter, digest=data.digest, idempotency_key=key
        )
    if receipt.outcome is Outcome.UNKNOWN_REQUEST:
        raise StateError(code=ErrorCode.UNKNOWN_REQUEST)
    status = _RECEIPT_STATUSES[receipt.outcome]
    return Response(in_full(receipt) | ({"code": receipt.outcome} if status >= 400 else {}), status_code=status)


@post("/decisions", status_code=200, **route(Right.DECIDE, "decide_many", 413))
async def decide_many(
    request: ApiRequest, data: JSONBody[bodies.Approvals | bodies.Rejections], key: IdempotencyKey = None
) -> Response[dict[str, Receipt]]:
    """One decision for these requests and digests. Each has a receipt under its id; the status says nothing of them."""
    caller = request.auth
    receipts = await caller.client.decide_many(data.requests, data.decision(), by=caller.voter, idempotency_key=key)
    return Response(dict(zip(data.requests, in_full(receipts), strict=True)))


@get("/grants", **route(Right.READ, "list_grants"))
async def list_grants(request: ApiRequest) -> Response[list[ActiveGrant]]:
    """The tenant's grants that can still be used, oldest first."""
    return respond(await request.auth.client.grants.list())


@delete("/grants/{grant_id:str}", **route(Right.DECIDE, "revoke_grant", 404))
async def revoke_grant(request: ApiRequest, grant_id: FromPath[str]) -> None:
    """No call starts under it from now on. One that has expired or is used up is not found."""
    caller = request.auth
    if not await caller.client.grants.revoke(grant_id, by=caller.voter):
        raise StateError("there is no such grant, or it has ended", code=ErrorCode.UNKNOWN_GRANT)


@get("/openapi.json", include_in_schema=False)
async def openapi() -> dict[str, Any]:
    return _document()


def api_router() -> Router:
    runs = [submit, list_runs, read_run, cancel, retry, events, audit, read_file, agui]
    requests = [pending, read_request, decide, decide_many]
    return Router(
        "/v1",
        route_handlers=[
            *runs,
            *asks.ROUTES,
            *requests,
            list_grants,
            revoke_grant,
            *calls.ROUTES,
            *usage.ROUTES,
            openapi,
        ],
        guards=[_authenticate],
        request_class=ApiRequest,
        cache_control=CacheControlHeader(no_store=True),
    )


@cache
def _document() -> dict[str, Any]:
    """From an app of its own, so that the server gets none of Litestar's open documentation routes."""
    config = OpenAPIConfig(
        title="Interlock",
        version="1",
        use_handler_docstrings=True,
        components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
        security=[{"token": []}],
    )
    return Litestar([api_router()], openapi_config=config, logging_config=None).openapi_schema.to_schema()
