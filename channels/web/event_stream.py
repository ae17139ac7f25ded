"""A run's events as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import fields
from typing import TypeVar

from litestar.response import ServerSentEventMessage, Stream

from interlock.channels.web.access import Access, Identity
from interlock.channels.web.chat.views import OwnEvent
from interlock.channels.web.problems import Problem, told_to_end_user
from interlock.schemas.codec import dumps
from interlock.schemas.damage import DamagedError
from interlock.schemas.errors import ColdStoreError, ErrorCode, RedisUnavailableError, StateError
from interlock.schemas.events import DELTA, Event
from interlock.schemas.returnable import in_full

T = TypeVar("T")

_AHEAD = 64
_TIMER_SLACK = 0.005  # a timer may fire early
_FIELDS = [field.name for field in fields(Event)]

# How often the token is checked again and a comment is sent, which keeps proxies from closing a quiet stream.
_HEARTBEAT = 2.0


async def while_admitted(
    access: Access, identity: Identity, items: AsyncGenerator[T, None]
) -> AsyncGenerator[list[T], None]:
    """The items that have come together, and none at each heartbeat.

    Raises `StateError` once the token or the server has ended.
    """
    arrived: asyncio.Queue[T | None] = asyncio.Queue(_AHEAD)

    def wake(*_: object) -> None:
        with suppress(asyncio.QueueFull):  # then it is about to wake anyway
            arrived.put_nowait(None)

    async def read() -> None:
        async with aclosing(items):
            async for item in items:
                await arrived.put(item)

    loop, reading = asyncio.get_running_loop(), asyncio.create_task(read())
    reading.add_done_callback(wake)
    beat_at, alarm = time.monotonic() + _HEARTBEAT, loop.call_later(_HEARTBEAT + _TIMER_SLACK, wake)
    try:
        while not access.stopping:
            if reading.done() and arrived.empty():
                reading.result()
                return
            batch = [await arrived.get(), *(arrived.get_nowait() for _ in range(arrived.qsize()))]
            if time.monotonic() >= beat_at:
                if await access.client.tokens.get(identity.token.id) is None:
                    raise StateError("the token has expired or was revoked", code=ErrorCode.UNAUTHENTICATED)
                yield []
                alarm.cancel()
                beat_at, alarm = time.monotonic() + _HEARTBEAT, loop.call_later(_HEARTBEAT + _TIMER_SLACK, wake)
            if found := [item for item in batch if item is not None]:
                yield found
        raise StateError("the server is stopping", code=ErrorCode.SERVER_UNREACHABLE)
    finally:
        alarm.cancel()
        reading.cancel()


def event_stream(access: Access, identity: Identity, events: AsyncGenerator[Event | OwnEvent, None]) -> Stream:
    """Not Litestar's `ServerSentEvent`, which writes each event by itself and begins with a trip to a thread."""
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return Stream(_messages(access, identity, events), media_type="text/event-stream", headers=headers)


async def _messages(
    access: Access, identity: Identity, events: AsyncGenerator[Event | OwnEvent, None]
) -> AsyncGenerator[bytes, None]:
    """Ends with the run, the token or the server. The caller resumes from the last id."""
    with suppress(RedisUnavailableError, StateError):
        async with aclosing(while_admitted(access, identity, events)) as admitted:
            try:
                async for batch in admitted:
                    yield b"".join(map(_message, batch)) or ServerSentEventMessage(data=None, comment="alive").encode()
            except (DamagedError, ColdStoreError) as error:
                told = (
                    told_to_end_user(error)
                    if identity.token.is_chat or isinstance(error, ColdStoreError)
                    else str(error)
                )
                yield ServerSentEventMessage(dumps(Problem(error.code, told)), event="error").encode()


def _message(event: Event | OwnEvent) -> bytes:
    data = {name: getattr(event, name) for name in _FIELDS}
    data = data if event.kind == DELTA else {name: in_full(value) for name, value in data.items()}
    # None of the three can hold a line break, for which `ServerSentEventMessage` would search each.
    return f"id: {event.id}\r\nevent: {event.kind}\r\ndata: {dumps(data)}\r\n\r\n".encode()
