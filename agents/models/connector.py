"""aiohttp's pool of connections, none of which outlasts its use or remembers the run that opened it."""

import asyncio
from contextvars import Context
from functools import partial
from typing import Any

from aiohttp import ClientRequest, TCPConnector
from aiohttp.connector import Connection

from interlock.models.upload import PIECE


class Connector(TCPConnector):
    async def connect(self, req: ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        # A transport keeps the context in which it was made, and with that a run's conversation and secrets.
        connecting = asyncio.create_task(super().connect(req, *args, **kwargs), context=Context())
        try:
            connection = await connecting
        except asyncio.CancelledError:
            if connecting.done() and not connecting.cancelled() and connecting.exception() is None:
                connecting.result().release()
            raise
        if int(req.headers.get("Content-Length", 0)) > PIECE:
            connection.add_callback(partial(_drop_if_unsent, connection.transport))
        return connection


def _drop_if_unsent(transport: asyncio.Transport | None) -> None:
    """Closing would wait for the server to read the rest of the request, which may be for ever."""
    if transport is not None and not transport.is_closing() and transport.get_write_buffer_size():
        transport.abort()
