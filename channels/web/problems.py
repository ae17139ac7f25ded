"""Errors as JSON, each with a stable code."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException
from msgspec import Struct

from interlock.schemas.errors import ErrorCode, InterlockError, RedisUnavailableError
from interlock.schemas.text import storable

log = logging.getLogger("interlock.http")

RETRY_AFTER = 5

_STATUSES = {
    ErrorCode.BAD_REQUEST: 400,
    ErrorCode.UNAUTHENTICATED: 401,
    ErrorCode.FORBIDDEN: 403,
    ErrorCode.UNKNOWN_RUN: 404,
    ErrorCode.UNKNOWN_REQUEST: 404,
    ErrorCode.UNKNOWN_FILE: 404,
    ErrorCode.UNKNOWN_GRANT: 404,
    ErrorCode.UNKNOWN_GATEWAY: 404,
    ErrorCode.SESSION_BUSY: 409,
    ErrorCode.INVALID_STATE: 409,
    ErrorCode.IDEMPOTENCY_CONFLICT: 409,
    ErrorCode.DAMAGED: 409,
    ErrorCode.TOO_LARGE: 413,
    ErrorCode.UNKNOWN_AGENT: 422,
    ErrorCode.UNKNOWN_POLICY: 422,
    ErrorCode.BACKLOG_FULL: 429,
    ErrorCode.NEWER_FORMAT: 503,
    ErrorCode.REDIS_UNAVAILABLE: 503,
    ErrorCode.COLD_STORE_UNAVAILABLE: 503,
}
# The errors' own words repeat an id, or name a server.
_MESSAGES = {
    ErrorCode.UNKNOWN_RUN: "there is no such run",
    ErrorCode.UNKNOWN_REQUEST: "there is no such request",
    ErrorCode.UNKNOWN_FILE: "the run has no such file",
    ErrorCode.REDIS_UNAVAILABLE: "Redis is not answering; try again",
    ErrorCode.COLD_STORE_UNAVAILABLE: "this is in the cold store, which is not answering; try again",
}
# An end user reads the words of these errors only. Others may name agents, quotas or settings.
_OF_THE_REQUEST = {
    ErrorCode.BAD_REQUEST,
    ErrorCode.UNAUTHENTICATED,
    ErrorCode.FORBIDDEN,
    ErrorCode.IDEMPOTENCY_CONFLICT,
    ErrorCode.TOO_LARGE,
}
_FOR_END_USERS = _MESSAGES | {
    ErrorCode.UNKNOWN_AGENT: "this token reaches no such agent, or no worker serves it",
    ErrorCode.SESSION_BUSY: "the conversation has a run that has not ended; wait for it, answer it or cancel it",
}
_FRAMEWORK_CODES = {
    401: ErrorCode.UNAUTHENTICATED,
    403: ErrorCode.FORBIDDEN,
    404: ErrorCode.UNKNOWN_ROUTE,
    405: ErrorCode.UNKNOWN_ROUTE,
    413: ErrorCode.TOO_LARGE,
}


class Problem(Struct, frozen=True):
    """Programs match on `code`; `message` is for people."""

    code: str
    message: str


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    headers: dict[str, str] = {}
    if isinstance(error, InterlockError) and error.code in _STATUSES:
        status, code, message = _STATUSES[error.code], error.code, _told(error)
        if (caller := request.scope.get("auth")) and caller.token.is_chat:
            message = told_to_end_user(error)
    elif isinstance(error, HTTPException) and error.status_code < 500:
        status, code = error.status_code, _FRAMEWORK_CODES.get(error.status_code, ErrorCode.BAD_REQUEST)
        message = _explained(error)
        headers |= error.headers or {}
    else:
        log.error("%s %s failed", request.method, request.scope["path"], exc_info=error)
        status, code, message = 500, ErrorCode.INTERNAL, "the server failed; its log says why"
    if code == ErrorCode.COLD_STORE_UNAVAILABLE:
        log.error("%s", error)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        headers["Retry-After"] = str(RETRY_AFTER)
    return Response(
        Problem(code, storable(message)), status_code=status, headers=headers, media_type="application/json"
    )


def told_to_end_user(error: InterlockError) -> str:
    if error.code in _OF_THE_REQUEST:
        return storable(str(error))
    return _FOR_END_USERS.get(error.code, "this cannot be done now; try again later")


def _told(error: InterlockError) -> str:
    cause = error.public if isinstance(error, RedisUnavailableError) else ""
    return cause or _MESSAGES.get(error.code, str(error))


def _explained(error: HTTPException) -> str:
    if not isinstance(error.extra, list):
        return error.detail
    return "; ".join(f"{each.get('key', 'body')}: {each['message']}" for each in error.extra)
