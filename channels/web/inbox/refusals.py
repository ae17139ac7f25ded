"""Errors as pages."""

from http import HTTPStatus
from typing import Any

from litestar import Response
from litestar.exceptions import HTTPException

from interlock.channels.web.inbox import receipts
from interlock.channels.web.inbox.rendering import page
from interlock.channels.web.inbox.session import WebRequest
from interlock.channels.web.problems import problem_response
from interlock.schemas.accounts import ProviderUnavailableError
from interlock.schemas.errors import ErrorCode, InterlockError, RedisUnavailableError

_FOR_PROGRAMS = ("v1", "mcp")
_STATUSES = {ErrorCode.FORBIDDEN: HTTPStatus.FORBIDDEN, ErrorCode.DAMAGED: HTTPStatus.CONFLICT}
_NO_ROUTE = {404: "There is no page at this address.", 405: "This address cannot be opened in that way."}


def refuse(request: WebRequest, error: HTTPException) -> Response[str]:
    return _refusal(request, HTTPStatus(error.status_code), f"{error.detail}.")


def explain(request: WebRequest, error: InterlockError) -> Response[Any]:
    if isinstance(error, RedisUnavailableError):
        return _outage(request, error)
    if isinstance(error, ProviderUnavailableError):
        message = f"{error}, so your sign-in cannot be checked. Nothing was changed. This page opens by itself later."
        return _waiting(request, "the identity provider", str(error), message)
    if error.code == ErrorCode.COLD_STORE_UNAVAILABLE:
        message = "This page needs the cold store, which is not answering. Nothing is lost. It opens by itself later."
        return _waiting(request, "the cold store", "the cold store is not answering", message)
    if error.code == ErrorCode.UNKNOWN_RUN:
        message = "There is no such run in your tenant. It may have been erased, or deleted by retention."
        return _refusal(request, HTTPStatus.NOT_FOUND, message)
    status = _STATUSES.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
    if error.code == ErrorCode.DAMAGED:
        is_elsewhere = error.run_id and "run_id" not in request.path_params
        link = (f"/runs/{error.run_id}", "See the rest of the run") if is_elsewhere else None
        return _refusal(request, status, f"This cannot be shown: {error}.", heading="Damaged", link=link)
    return _refusal(request, status, str(error))


def apologise(request: WebRequest, error: Exception) -> Response[str]:
    problem_response(request, error)  # which logs it
    return _refusal(request, HTTPStatus.INTERNAL_SERVER_ERROR, "The server failed. Its log says why.")


def page_or_problem(request: WebRequest, error: Exception) -> Response[Any]:
    """For errors outside the inbox's routes. A browser that has lost its way gets a page."""
    for_programs = request.url.path.lstrip("/").partition("/")[0] in _FOR_PROGRAMS
    browsing = "text/html" in request.headers.get("Accept", "") and not for_programs
    if not (browsing and isinstance(error, HTTPException) and error.status_code in _NO_ROUTE):
        return problem_response(request, error)
    return _refusal(request, HTTPStatus(error.status_code), _NO_ROUTE[error.status_code])


def _outage(request: WebRequest, error: RedisUnavailableError) -> Response[Any]:
    status, cause = HTTPStatus.SERVICE_UNAVAILABLE, error.public or "Redis is not answering"
    if receipts.posts_a_decision(request):
        if not error.public:
            return receipts.go_to_receipt(request)
        # Such a Redis may answer reads, so the next page would open at once and never give the cause.
        message, address = f"{cause}. Your decision may or may not be stored.", receipts.address_of(request)
        return _refusal(request, status, message, link=(address, "See whether it was stored"), address=address)
    message = f"{cause}. This page opens by itself when Redis is back."
    if "sent" in request.query_params:
        message += " It then says of your decision whether it was stored. Reloading sends nothing."
    return _waiting(request, "Redis", cause, message)


def _waiting(request: WebRequest, service: str, cause: str, message: str) -> Response[str]:
    # What signs in or out is not to be repeated.
    path = "/" if request.url.path.startswith("/sign-") else "/" + request.url.path.lstrip("/")
    address = f"{path}?{request.url.query}" if request.url.query and path == request.url.path else path
    return _refusal(
        request,
        HTTPStatus.SERVICE_UNAVAILABLE,
        message,
        heading=f"Waiting for {service}",
        outage=cause,
        address=address,
    )


def _refusal(request: WebRequest, status: HTTPStatus, message: str, **context: Any) -> Response[str]:
    visit = request.state.get("visit")
    shown = {"heading": status.phrase, "message": message, "link": None, "refused": status.value} | context
    return (visit.page if visit else page)("refusal", status.value, **shown)
