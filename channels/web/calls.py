"""The routes for programs that hold their own tools, or call a gateway's without MCP."""

from collections.abc import Iterator
from contextlib import contextmanager

from litestar import Response, delete, post
from litestar.background_tasks import BackgroundTask
from litestar.exceptions import ClientException
from litestar.params import FromPath, JSONBody
from msgspec import Struct

from interlock.channels.web.bodies import ApiRequest
from interlock.channels.web.routes import Wait, route
from interlock.channels.web.staying import while_connected
from interlock.schemas.calls import CallResult, CallStatus, Outcome, OutsideCall
from interlock.schemas.errors import StateError
from interlock.schemas.returnable import in_full
from interlock.schemas.tokens import Right


class Sign(Struct, forbid_unknown_fields=True):
    ticket: str


@post(
    "/gateways/{gateway:str}/calls", status_code=200, **route(Right.CALL, "make_call", 404, 413, 429, queued=CallResult)
)
async def make(
    request: ApiRequest, gateway: FromPath[str], data: JSONBody[OutsideCall], wait: Wait = 25
) -> Response[CallResult]:
    """Makes a call, or joins the identical one. Only `allowed` in the body says to run it, never the status code."""
    caller = request.auth
    with _bad_requests():
        result = await while_connected(request, caller.client.calls.make(gateway, data, scope=caller.scope, hold=wait))
    status = 202 if result.status is CallStatus.PENDING else 200
    return Response(
        in_full(result), status_code=status, background=BackgroundTask(caller.client.calls.delivered, data, result)
    )


@post("/gateways/{gateway:str}/calls/{run_id:str}/alive", status_code=204, **route(Right.CALL, "keep_call_alive", 404))
async def keep_alive(request: ApiRequest, gateway: FromPath[str], run_id: FromPath[str], data: JSONBody[Sign]) -> None:
    """The caller is still running the call. After 30 seconds without this or an outcome, it is in doubt."""
    await request.auth.client.calls.keep_alive(gateway, run_id, data.ticket, scope=request.auth.scope)


@post(
    "/gateways/{gateway:str}/calls/{run_id:str}/outcome",
    status_code=204,
    **route(Right.CALL, "report_call", 404, 409, 413),
)
async def report(request: ApiRequest, gateway: FromPath[str], run_id: FromPath[str], data: JSONBody[Outcome]) -> None:
    """What came of a call that the caller ran."""
    with _bad_requests():
        await request.auth.client.calls.report(gateway, run_id, data, scope=request.auth.scope)


@delete("/gateways/{gateway:str}/calls/{run_id:str}", **route(Right.CALL, "withdraw_call", 404, 409))
async def withdraw(request: ApiRequest, gateway: FromPath[str], run_id: FromPath[str]) -> None:
    """Withdraws one of the token's person's own calls, unless it has started."""
    if not await request.auth.client.calls.withdraw(gateway, run_id, scope=request.auth.scope):
        raise StateError("the call has started, so it cannot be withdrawn")


ROUTES = [make, keep_alive, report, withdraw]


@contextmanager
def _bad_requests() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ClientException(str(error)) from None
