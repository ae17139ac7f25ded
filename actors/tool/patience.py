"""Waiting with a timeout that a blocked event loop does not use up."""

import asyncio
from collections.abc import Collection
from typing import Any

from interlock.schemas.limits import TOOL_TIMEOUT

_SLICES = 8


async def wait_patiently(futures: Collection[asyncio.Future[Any]], timeout: float | None) -> None:
    """Waits for the first of `futures`. A stall, however long, costs only the slice of the timeout that it falls in."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    for _ in range(_SLICES):
        done, _ = await asyncio.wait(futures, timeout=timeout and timeout / _SLICES, return_when="FIRST_COMPLETED")
        if done or loop.time() - began > (timeout or 0) + TOOL_TIMEOUT:
            return
