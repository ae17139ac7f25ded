"""The same client for an event loop. A wait holds no thread."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from interlock.gateway.remote import Remote
from interlock.gateway.wire import GRACE, Exchange, Patience, Running, Server, ServerUnreachableError
from interlock.schemas.calls import CallResult, CallStatus, OutsideCall

T = TypeVar("T")


async def send(server: Server, exchange: Exchange, kind: type[T]) -> T:
    url = URL(server.url.geturl() + exchange.path, encoded=True)
    timeout = aiohttp.ClientTimeout(sock_connect=GRACE, sock_read=exchange.wait + GRACE)
    headers = server.headers | ({"Idempotency-Key": exchange.key} if exchange.key else {})
    try:
        async with aiohttp.request(
            exchange.method, url, data=exchange.body, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            status, body = response.status, await response.read()
    except (OSError, aiohttp.ClientError) as error:
        raise server.unreachable(error) from None
    return server.read(status, body, kind)


async def insist(server: Server, exchange: Callable[[], Exchange], kind: type[T], patience: Patience) -> T:
    while True:
        try:
            return await send(server, exchange(), kind)
        except ServerUnreachableError as error:
            await asyncio.sleep(patience.pause_after(error))


async def make(remote: Remote, call: OutsideCall) -> CallResult:
    """Asks until the call is settled. Cancelling withdraws it."""
    patience, result = Patience(None), None
    try:
        while result is None or result.status is CallStatus.PENDING:
            result = await insist(remote.server, lambda: remote.routes.make(call, patience.wait), CallResult, patience)
            patience.accepted = True
    except asyncio.CancelledError:
        await _whatever_happens(partial(remote.abandon, call, result))
        raise
    return result


@asynccontextmanager
async def running(remote: Remote, call: OutsideCall, allowed: CallResult) -> AsyncIterator[Running]:
    """As `Remote.running`, whose thread keeps the call alive even if the tool blocks the loop."""
    block = remote.running(call, allowed)
    try:
        yield block.__enter__()
    except BaseException as error:
        await _whatever_happens(partial(block.__exit__, type(error), error, error.__traceback__))
        raise
    await _whatever_happens(partial(block.__exit__, None, None, None))


async def _whatever_happens(errand: Callable[[], Any]) -> None:
    """In a thread, which a second cancellation does not stop, and for which a closing loop waits."""
    await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, errand))
