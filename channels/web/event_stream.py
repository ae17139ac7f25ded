"""A run's events as server-sent events."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import fields

from litestar.response import ServerSentEventMessage

from interlock.channels.web.access import Access, Identity
from interlock.channels.web.bodies import in_full
from interlock.schemas.codec import dumps
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.events import Event

# How often the token is checked again and a comment is sent, which keeps proxies from closing a quiet stream.
_HEARTBEAT = 2.0


async def event_stream(
    access: Access, identity: Identity, run_id: str, after: int
) -> AsyncGenerator[ServerSentEventMessage, None]:
    """Ends with the run, the token or the server. The caller resumes from the last id."""
    events = identity.client.events(run_id, after=after)
    coming = asyncio.ensure_future(anext(events, None))
    beat_at = time.monotonic() + _HEARTBEAT
    try:
        with suppress(RedisUnavailableError):
            while not access.stopping:
                await asyncio.wait([coming], timeout=max(0, beat_at - time.monotonic()))
                if time.monotonic() >= beat_at:
                    if await access.client.tokens.get(identity.token.id) is None:
                        return
                    yield ServerSentEventMessage(data=None, comment="alive")
                    beat_at = time.monotonic() + _HEARTBEAT
                if coming.done():
                    if (event := coming.result()) is None:
                        return
                    yield _message(event)
                    coming = asyncio.ensure_future(anext(events, None))
    finally:
        coming.cancel()


def _message(event: Event) -> ServerSentEventMessage:
    data = {field.name: in_full(getattr(event, field.name)) for field in fields(event)}
    return ServerSentEventMessage(dumps(data), event=event.kind, id=event.id)
