"""The inbox's routes, and the pages for what goes wrong in them."""

from http import HTTPStatus
from pathlib import Path

from litestar import Response, Router
from litestar.exceptions import HTTPException, NotAuthorizedException
from litestar.static_files import create_static_files_router

from interlock.channels.web.inbox import deciding, grants, runs, selection, signing_in
from interlock.channels.web.inbox.oidc import pages as oidc
from interlock.channels.web.inbox.rendering import page
from interlock.channels.web.inbox.session import WebRequest
from interlock.schemas.errors import ErrorCode, InterlockError, RedisUnavailableError


def routes() -> list[Router]:
    pages = Router(
        "/",
        route_handlers=[
            *(*signing_in.ROUTES, *oidc.ROUTES),
            *(deciding.waiting, deciding.show_request, deciding.decide, deciding.start_edit, deciding.review_edit),
            *(selection.review_selection, selection.decide_selection),
            *(grants.list_grants, grants.revoke_grant),
            *(runs.recent_runs, runs.show_run),
        ],
        exception_handlers={
            NotAuthorizedException: signing_in.ask_to_sign_in,
            HTTPException: _refuse,
            InterlockError: _explain,
        },
        include_in_schema=False,
    )
    return [pages, create_static_files_router("/static", [Path(__file__).with_name("static")])]


def _refuse(_: WebRequest, error: HTTPException) -> Response[str]:
    return _refusal(HTTPStatus(error.status_code), f"{error.detail}.")


def _explain(_: WebRequest, error: InterlockError) -> Response[str]:
    if error.code == ErrorCode.UNKNOWN_RUN:
        return _refusal(HTTPStatus.NOT_FOUND, "There is no such run in your tenant.")
    if isinstance(error, RedisUnavailableError):
        cause = error.public or "Redis is not answering"
        message = f"{cause}. If you sent a decision, it may or may not be stored; reload to find out."
        return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)
    status = HTTPStatus.FORBIDDEN if error.code == ErrorCode.FORBIDDEN else HTTPStatus.INTERNAL_SERVER_ERROR
    return _refusal(status, str(error))


def _refusal(status: HTTPStatus, message: str) -> Response[str]:
    return page("refusal", status.value, heading=status.phrase, message=message)
