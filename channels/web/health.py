"""The health checks, which need no token."""

import asyncio
from typing import Any

from litestar import Request, get

from interlock.channels.web.access import access_of
from interlock.schemas.errors import InterlockError, RedisUnavailableError

_READY_WITHIN = 2.0


@get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz")
async def ready(request: Request[Any, Any, Any]) -> dict[str, str]:
    try:
        async with asyncio.timeout(_READY_WITHIN):
            await access_of(request).client.connection.directory.read()
    except (TimeoutError, InterlockError) as error:
        raise RedisUnavailableError from error
    return {"status": "ok"}
