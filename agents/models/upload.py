"""Sending a large request. aiohttp's wait for an answer begins once all is written, which is never if nothing reads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

PIECE = 128 * 1024  # a socket's buffers take this much


async def upload(
    post: Callable[..., Awaitable[T]], request: bytes, headers: dict[str, str], timeout: float | None
) -> T:
    """Each piece gets `timeout` seconds."""
    if len(request) <= PIECE:
        return await post(data=request, headers=headers)
    from aiohttp import ServerTimeoutError

    limit, loop = asyncio.timeout(None), asyncio.get_running_loop()

    def allow(seconds: float | None) -> None:
        with suppress(RuntimeError):  # the server has answered early, and the limit is over
            limit.reschedule(seconds and loop.time() + seconds)

    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(request), PIECE):
            allow(timeout)
            yield request[start : start + PIECE]
        allow(None)

    try:
        async with limit:
            return await post(data=pieces(), headers=headers | {"Content-Length": str(len(request))})
    except TimeoutError:
        if limit.expired():
            raise ServerTimeoutError("the server does not read the request") from None
        raise
