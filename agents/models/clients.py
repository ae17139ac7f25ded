"""An HTTP client for each event loop: a connection belongs to the loop that opened it."""

import asyncio
import atexit
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any


class ClientPerLoop:
    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._clients: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncGenerator[Any]]] = {}

    async def get(self) -> Any:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            lifetime = self._lifetime(loop)
            self._clients[loop] = await anext(lifetime), lifetime
        return self._clients[loop][0]

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Any]:
        """A loop closes its suspended generators as it shuts down, which is the last chance to close connections."""
        client, closed = self._connect(), threading.Event()

        async def close() -> None:
            try:
                await client.close()
            finally:
                closed.set()

        @atexit.register
        def close_at_exit() -> None:
            # A loop in a daemon thread may never shut down, and aiohttp would complain on stderr. Or it is shutting
            # down just now, and then closes the client itself.
            with suppress(RuntimeError):
                if loop.is_running():
                    loop.call_soon_threadsafe(lambda: loop.create_task(close()))
                    closed.wait(1)

        try:
            yield client
        finally:
            self._clients.pop(loop, None)
            await close()
            atexit.unregister(close_at_exit)
