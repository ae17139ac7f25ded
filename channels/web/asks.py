"""The routes for asking people under a named policy. None of them decides anything."""

from collections.abc import Callable

from litestar import Response, get, post
from litestar.exceptions import ClientException
from litestar.params import FromPath, JSONBody

from interlock.channels.web import bodies
from interlock.channels.web.access import Identity
from interlock.channels.web.bodies import ApiRequest, respond
from interlock.channels.web.routes import IdempotencyKey, Wait, route
from interlock.client import asking
from interlock.schemas.asks import Ask, AskResult, AskStatus, policy_of
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.tokens import Right

_EITHER = Right.SUBMIT, Right.CALL


@post("/asks", status_code=200, **route(_EITHER, "ask", 409, 413, 422, 429, queued=AskResult))
async def ask(
    request: ApiRequest, data: JSONBody[bodies.Asking], key: IdempotencyKey = None, wait: Wait = 0
) -> Response[AskResult]:
    """Asks for approval under a named policy. Only `approved` in the body says yes; the status code never does."""
    return await _put(request.auth, data.policy, lambda: Ask.to_approve(data.action, data.details), key, wait)


@post("/questions", status_code=200, **route(_EITHER, "ask_question", 409, 413, 422, 429, queued=AskResult))
async def question(
    request: ApiRequest, data: JSONBody[bodies.Questioning], key: IdempotencyKey = None, wait: Wait = 0
) -> Response[AskResult]:
    """Asks for an answer under a named policy. It is then read and withdrawn as any other ask."""
    return await _put(request.auth, data.policy, lambda: Ask.to_answer(data.question, data.options), key, wait)


@get("/asks/{run_id:str}", **route(_EITHER, "get_ask", 404, queued=AskResult))
async def read(request: ApiRequest, run_id: FromPath[str], wait: Wait = 0) -> Response[AskResult]:
    """Where one of the token's person's own asks stands."""
    return _standing(await asking.outcome(request.auth.client, await _own(request.auth, run_id), wait=wait))


@post("/asks/{run_id:str}/withdraw", status_code=200, **route(_EITHER, "withdraw_ask", 404, 413, queued=AskResult))
async def withdraw(
    request: ApiRequest, run_id: FromPath[str], data: JSONBody[bodies.Cancellation | None] = None
) -> Response[AskResult]:
    """Withdraws one of the token's person's own asks, unless it has ended, and says where it stands."""
    caller, reason = request.auth, (data and data.reason) or asking.WITHDRAWN
    run_id = await _own(caller, run_id)
    await caller.client.cancel(run_id, by=caller.voter, reason=reason, timeout=asking.WITHDRAW_TIMEOUT)
    return _standing(await asking.outcome(caller.client, run_id, wait=0))


@get("/policies", **route(_EITHER, "list_policies"))
async def policies(request: ApiRequest) -> list[str]:
    """The policies under which this token can ask."""
    return await asking.policies(request.auth.client)


ROUTES = [ask, question, read, withdraw, policies]


async def _put(
    caller: Identity, policy: str, compose: Callable[[], Ask], key: str | None, wait: float
) -> Response[AskResult]:
    try:
        asked = compose()
    except ValueError as error:
        raise ClientException(str(error)) from None
    own_key = None if key is None else fingerprint("http", caller.token.person, key)
    run_id = await asking.open_ask(caller.client, policy, asked, caller.scope, own_key)
    return _standing(await asking.outcome(caller.client, run_id, wait=wait, expected=asked))


async def _own(caller: Identity, run_id: str) -> str:
    run = await caller.client.get(run_id)
    if run.scope.user != caller.token.person or policy_of(run.agent) is None:
        raise StateError(code=ErrorCode.UNKNOWN_RUN)
    return run.run_id


def _standing(result: AskResult) -> Response[AskResult]:
    return respond(result, 202 if result.status is AskStatus.PENDING else 200)
