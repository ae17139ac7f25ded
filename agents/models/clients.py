"""An SDK client for each event loop: a connection belongs to the loop that opened it."""

import asyncio
import atexit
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
        client = self._connect()

        @atexit.register
        def close_at_exit() -> None:
            # A loop in a daemon thread never shuts down, and aiohttp would complain on stderr.
            if loop.is_running():
                with suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(client.close(), loop).result(timeout=1)

        try:
            yield client
        finally:
            atexit.unregister(close_at_exit)
            self._clients.pop(loop, None)
            await client.close()
