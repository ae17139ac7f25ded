"""The lists of requests: those that wait, and the history of decisions."""

import asyncio
import logging

from litestar import Response, get
from litestar.exceptions import ServiceUnavailableException, ValidationException
from msgspec import structs

from interlock.agents.callbacks import describe_error
from interlock.channels.web.access import access_of
from interlock.channels.web.inbox.filters import PAGE_SIZE, Filters, jump_to_id
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.client.finding import Finder, Query
from interlock.schemas.decisions import Voter
from interlock.schemas.requests import RequestKind, Settled
from interlock.schemas.tokens import Right

log = logging.getLogger("interlock.inbox")


@get("/")
async def waiting(request: WebRequest) -> Response[str]:
    return await _list(await Visit.of(request), closed=False)


@get("/history")
async def history(request: WebRequest) -> Response[str]:
    return await _list(await Visit.of(request), closed=True)


async def _list(visit: Visit, *, closed: bool) -> Response[str]:
    filters, connection = Filters.of(visit), visit.identity.client.connection
    if jump := await jump_to_id(visit, filters["q"]):
        return jump
    voter = await _voter(visit, deciding=not closed)
    if filters["mine"] and voter is None:
        raise ServiceUnavailableException("The people lookup failed, so your groups are not known; try again")
    newest_first = closed or filters["order"].lower() == "newest"
    query = Query(
        closed=closed,
        voter=voter if filters["mine"] else None,
        search=filters["q"],
        requester=filters["user"],
        agent=filters["agent"],
        tool=filters["tool"],
        kind=filters.choice("kind", RequestKind),
        outcome=filters.choice("outcome", Settled) if closed else None,
        start=filters.time(inclusive=newest_first),
        newest_first=newest_first,
    )
    try:
        found = await (await Finder.of(connection, query)).page(filters["after"] or None, PAGE_SIZE)
    except ValueError as error:
        raise ValidationException(str(error).capitalize()) from None
    everyones, own = [await Finder.of(connection, Query(closed=closed, voter=each)) for each in (None, voter)]
    shelves, total, mine = await asyncio.gather(everyones.shelves(), everyones.count(), own.count())
    return visit.page(
        "history" if closed else "waiting",
        filters=filters,
        found=found,
        everyones=total,
        mine=mine if voter else None,
        agents=sorted({each.agent for each in shelves}),
        tools=sorted({each.tool for each in shelves} - {""}),
        outcomes=list(Settled),
    )


async def _voter(visit: Visit, *, deciding: bool) -> Voter | None:
    """The visitor as a worker would know them. None if the app's lookup fails, which must not hide the other lists."""
    token, people = visit.identity.token, access_of(visit.request).deployment.people
    try:
        voter = await people.recognise(visit.identity.voter, token.tenant)
    except Exception as error:
        log.warning("%s could not be looked up: %s", token.person, describe_error(error))
        return None
    return structs.replace(voter, standing="guest") if deciding and Right.DECIDE not in token.rights else voter
