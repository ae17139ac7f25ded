"""Waiting on a caller's behalf for only as long as the caller is there."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from litestar import Request
from litestar.exceptions import ClientException

T = TypeVar("T")


async def while_connected(request: Request[Any, Any, Any], work: Coroutine[Any, Any, T]) -> T:
    """For a request whose body has been read, so that the next thing to hear of it is its end."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if leaving.done():
            raise ClientException("the caller has gone")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
