"""The web inbox: pages on which people read runs and decide requests."""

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
    session,
    standing,
)
from interlock.channels.web.inbox.refusals import page_or_problem
from interlock.channels.web.inbox.session import sign_in_link
from interlock.schemas.errors import InterlockError

__all__ = ["page_or_problem", "routes", "sign_in_link"]


def routes() -> list[Router]:
    pages = Router(
        "/",
        route_handlers=[
            *(session.sign_in_page, session.sign_in, session.sign_out),
            *(request_lists.waiting, request_lists.history, run_list.list_runs),
            *(deciding.show_request, deciding.decide, deciding.start_edit, deciding.review_edit),
            *(selection.review_selection, selection.decide_selection),
            *(receipts.show_receipts, standing.show_standing),
            *(grants.list_grants, grants.revoke_grant),
            runs.show_run,
        ],
        exception_handlers={
            NotAuthorizedException: session.ask_to_sign_in,
            HTTPException: refusals.refuse,
            InterlockError: refusals.explain,
            Exception: refusals.apologise,
        },
        include_in_schema=False,
    )
    return [pages, create_static_files_router("/static", [Path(__file__).with_name("static")])]
