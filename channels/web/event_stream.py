"""A run's events as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import fields
from typing import TypeVar

from litestar.response import ServerSentEventMessage

from interlock.channels.web.access import Access, Identity
from interlock.channels.web.chat.views import OwnEvent
from interlock.channels.web.problems import Problem, told_to_end_user
from interlock.schemas.codec import dumps
from interlock.schemas.damage import DamagedError
from interlock.schemas.errors import ErrorCode, RedisUnavailableError, StateError
from interlock.schemas.events import Event
from interlock.schemas.returnable import in_full

T = TypeVar("T")

# How often the token is checked again and a comment is sent, which keeps proxies from closing a quiet stream.
_HEARTBEAT = 2.0


async def while_admitted(
    access: Access, identity: Identity, items: AsyncGenerator[T, None]
) -> AsyncGenerator[T | None, None]:
    """The items, and None at each heartbeat. Raises `StateError` once the token or the server has ended."""
    coming = asyncio.ensure_future(anext(items, None))
    beat_at = time.monotonic() + _HEARTBEAT
    try:
        while not access.stopping:
            await asyncio.wait([coming], timeout=max(0, beat_at - time.monotonic()))
            if time.monotonic() >= beat_at:
                if await access.client.tokens.get(identity.token.id) is None:
                    raise StateError("the token has expired or was revoked", code=ErrorCode.UNAUTHENTICATED)
                yield None
                beat_at = time.monotonic() + _HEARTBEAT
            if coming.done():
                if (item := coming.result()) is None:
                    return
                yield item
                coming = asyncio.ensure_future(anext(items, None))
        raise StateError("the server is stopping", code=ErrorCode.SERVER_UNREACHABLE)
    finally:
        coming.cancel()


async def event_stream(
    access: Access, identity: Identity, events: AsyncGenerator[Event | OwnEvent, None]
) -> AsyncGenerator[ServerSentEventMessage, None]:
    """Ends with the run, the token or the server. The caller resumes from the last id."""
    with suppress(RedisUnavailableError, StateError):
        async with aclosing(while_admitted(access, identity, events)) as admitted:
            try:
                async for event in admitted:
                    yield ServerSentEventMessage(data=None, comment="alive") if event is None else _message(event)
            except DamagedError as error:
                told = told_to_end_user(error) if identity.token.is_chat else str(error)
                yield ServerSentEventMessage(dumps(Problem(error.code, told)), event="error")


def _message(event: Event | OwnEvent) -> ServerSentEventMessage:
    data = {field.name: in_full(getattr(event, field.name)) for field in fields(Event)}
    return ServerSentEventMessage(dumps(data), event=event.kind, id=event.id)
