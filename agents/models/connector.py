"""aiohttp's pool of connections, none of which remembers the run that opened it."""

import asyncio
from contextvars import Context
from typing import Any

from aiohttp import TCPConnector
from aiohttp.connector import Connection


class Connector(TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        """A transport keeps the context in which it was made, and with that a run's conversation and secrets."""
        connecting = asyncio.create_task(super().connect(*args, **kwargs), context=Context())
        try:
            return await connecting
        except asyncio.CancelledError:
            if connecting.done() and not connecting.cancelled() and connecting.exception() is None:
                connecting.result().release()
            raise
