"""The health checks, which need no token."""

from typing import Any

from litestar import Request, get

from interlock.channels.web.access import access_of
from interlock.schemas.errors import RedisUnavailableError


@get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz")
async def ready(request: Request[Any, Any, Any]) -> dict[str, str]:
    if trouble := await access_of(request).trouble():
        raise RedisUnavailableError(str(trouble), str(trouble))
    return {"status": "ok"}
