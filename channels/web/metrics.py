"""`/metrics`, and who may read it."""

import asyncio
from typing import Any

from litestar import Request, Response, get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from interlock.channels.web.access import access_of, bearer_of
from interlock.channels.web.collector import DeploymentCollector
from interlock.client.counters import read_counters
from interlock.models.credentials import is_loopback
from interlock.schemas.errors import ErrorCode, RedisUnavailableError, StateError
from interlock.schemas.scope import DEFAULT_TENANT
from interlock.schemas.tokens import Right

_READ_WITHIN = 5.0
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


@get("/metrics")
async def scrape(request: Request[Any, Any, Any]) -> Response[bytes]:
    access = access_of(request)
    try:
        async with asyncio.timeout(_READ_WITHIN):
            await _authorize(request)
            counters = await read_counters(access.client.connection, totals=True)
            workers = await access.client.connection.workers.live()
    except TimeoutError as error:
        raise RedisUnavailableError from error
    collector = DeploymentCollector(counters, workers, access.deployment.agents.values())
    # Many configured tenants make a long page, and a worker may share this process.
    page = await asyncio.to_thread(generate_latest, collector)
    return Response(page, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4, "Cache-Control": "no-store"})


async def _authorize(request: Request[Any, Any, Any]) -> None:
    if request.app.state.open_metrics and _came_directly(request):
        return
    identity = await bearer_of(request)
    identity.require(Right.METRICS)
    if identity.token.tenant != DEFAULT_TENANT:
        raise StateError(
            "metrics cover every tenant, so a tenant's token cannot read them; make one without --tenant",
            code=ErrorCode.FORBIDDEN,
        )


def _came_directly(request: Request[Any, Any, Any]) -> bool:
    """A proxy, or a web page whose name resolves to this machine, also connects from loopback."""
    if any(header in request.headers for header in _PROXY_HEADERS):
        return False
    host = request.headers.get("host", "").lower()
    return is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0])
