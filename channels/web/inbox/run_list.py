"""The list of runs."""

from litestar import Response, get
from litestar.exceptions import ValidationException

from interlock.channels.web.inbox.filters import PAGE_SIZE, Filters, jump_to_id
from interlock.channels.web.inbox.session import Visit, WebRequest
from interlock.client.finding import Page
from interlock.client.listing import run_counts
from interlock.schemas import ids
from interlock.schemas.run import RunStatus


@get("/runs")
async def list_runs(request: WebRequest) -> Response[str]:
    visit = await Visit.of(request)
    filters, client = Filters.of(visit), visit.identity.client
    if jump := await jump_to_id(visit, filters["q"]):
        return jump
    if filters["after"] and not ids.parse_run_id(filters["after"]):
        raise ValidationException("That is no place in this list; begin at its first page")
    status, agent, user = filters.choice("status", RunStatus), filters["agent"] or None, filters["user"] or None
    until = filters.time(inclusive=True)
    before = None if until is None else ids.first_run_id_at(round(until * 1000))
    counts = await run_counts(client.connection, user, before)
    total = sum(count for (by, at), count in counts.items() if agent in (None, by) and status in (None, at))
    runs = await client.runs(
        status=status, agent=agent, user=user, after=filters["after"] or before, limit=PAGE_SIZE + 1
    )
    if filters["q"]:
        runs, total = [], 0
    found = Page(total=total, after=runs[PAGE_SIZE - 1].run_id if len(runs) > PAGE_SIZE else None)
    choices = {"agents": sorted({by for by, _ in counts}), "statuses": list(RunStatus)}
    return visit.page("runs", 200, filters=filters, runs=runs[:PAGE_SIZE], found=found, **choices)
