"""A tenant's usage report, for billing."""

from typing import Annotated

from litestar import Response, get
from litestar.exceptions import ClientException
from litestar.params import QueryParameter

from interlock.channels.web.bodies import ApiRequest
from interlock.channels.web.routes import route
from interlock.schemas.periods import start_of
from interlock.schemas.spending import UsageReport
from interlock.schemas.tokens import Right

When = Annotated[str | None, QueryParameter(description="A UTC day or month, such as 2027-01-31 or 2027-01.")]


@get("/usage", **route(Right.AUDIT, "get_usage"))
async def read_usage(request: ApiRequest, since: When = None, until: When = None) -> UsageReport:
    """The tenant's calls, tokens and cost by day, agent and model. Both ends are included; with neither, this month."""
    return await _report(request, since, until)


@get("/usage.csv", media_type="text/csv", **route(Right.AUDIT, "export_usage"))
async def export_usage(request: ApiRequest, since: When = None, until: When = None) -> Response[str]:
    """The same rows as CSV."""
    report = await _report(request, since, until)
    saved_as = f'attachment; filename="usage-{report.since}-{report.until}.csv"'
    return Response(report.to_csv(), media_type="text/csv", headers={"Content-Disposition": saved_as})


async def _report(request: ApiRequest, since: str | None, until: str | None) -> UsageReport:
    try:
        return await request.auth.client.tenants.usage(since=start_of(since, until), until=until)
    except ValueError as error:
        raise ClientException(str(error)) from None


ROUTES = [read_usage, export_usage]
