"""The inbox's routes."""

from pathlib import Path

from litestar import Router
from litestar.exceptions import HTTPException, NotAuthorizedException
from litestar.static_files import create_static_files_router

from interlock.channels.web.inbox import (
    deciding,
    grants,
    receipts,
    refusals,
    request_lists,
    run_list,
    runs,
    selection,
    signing_in,
    standing,
)
from interlock.channels.web.inbox.oidc import pages as oidc
from interlock.schemas.errors import InterlockError


def routes() -> list[Router]:
    pages = Router(
        "/",
        route_handlers=[
            *(*signing_in.ROUTES, *oidc.ROUTES),
            *(request_lists.waiting, request_lists.history, run_list.list_runs),
            *(deciding.show_request, deciding.decide, deciding.start_edit, deciding.review_edit),
            *(selection.review_selection, selection.decide_selection),
            *(receipts.show_receipts, standing.show_standing),
            *(grants.list_grants, grants.revoke_grant),
            runs.show_run,
        ],
        exception_handlers={
            NotAuthorizedException: signing_in.ask_to_sign_in,
            HTTPException: refusals.refuse,
            InterlockError: refusals.explain,
            Exception: refusals.apologise,
        },
        include_in_schema=False,
    )
    return [pages, create_static_files_router("/static", [Path(__file__).with_name("static")])]
