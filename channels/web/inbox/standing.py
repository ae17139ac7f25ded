"""What a page asks in order to stay current, if it cannot be fetched again or has nothing that changes."""

import asyncio
from collections.abc import Collection

from litestar import Response, get
from litestar.exceptions import NotFoundException, ValidationException

from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.schemas.ids import parse_request_id
from interlock.schemas.limits import MAX_DECIDED_AT_ONCE
from interlock.schemas.requests import RequestState

NO_SUCH_REQUEST = "There is no such request in your tenant. Its run may have been erased, or deleted by retention"


@get("/standing")
async def show_standing(request: WebRequest) -> Response[str]:
    """Who is signed in, and which of the named requests can no longer be decided."""
    visit = await Visit.of(request)
    states = await named_requests(visit)
    if states and not any(states.values()):
        raise NotFoundException(NO_SUCH_REQUEST)
    return visit.page("standing", states=states)


async def named_requests(visit: Visit) -> dict[str, RequestState | None]:
    named = map(parse_request_id, visit.request.query_params.getall("request", []))
    return await find_all(visit, dict.fromkeys(filter(None, named)))


async def find_all(visit: Visit, request_ids: Collection[str]) -> dict[str, RequestState | None]:
    if len(request_ids) > MAX_DECIDED_AT_ONCE:
        raise ValidationException(f"Select at most {MAX_DECIDED_AT_ONCE:,} requests")
    return dict(zip(request_ids, await asyncio.gather(*map(visit.identity.client.request, request_ids)), strict=True))
