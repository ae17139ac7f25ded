"""The body of a server's answer, read in ticks and given up after a silence."""

import asyncio
import os
import re
import socket
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from interlock.models.ticks import Tick, at_tick

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_PROMPT_READS = 4  # so that a short reply, and a long one's first words, wait for no tick
_BULK = 32_768  # a read that large is behind already
_LAST_LOOK = 0.05
# Elsewhere, lowering the mark may not wake a reader for what has come already.
_CAN_REST = os.uname().sysname == "Linux" and [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [4, 18]


class Body:
    __slots__ = ("_limit", "_reads", "_response", "_timeout")

    def __init__(self, response: "ClientResponse", timeout: float | None) -> None:
        self._response, self._timeout, self._reads = response, timeout, 0
        self._limit: Tick | None = None
        if response.connection is not None and (protocol := response.connection.protocol) is not None:
            protocol.read_timeout = None  # aiohttp would keep a timer for each stream, and set it anew at each read
            protocol.start_timeout()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._response.release()

    @property
    def is_event_stream(self) -> bool:
        return "text/event-stream" in self._response.headers.get("content-type", "").lower()

    async def read(self, *, rests: bool = True) -> bytes:
        """All that has arrived, or nothing at the end."""
        if rests and self._reads >= _PROMPT_READS:
            self._rest()
        self._limit = at_tick(self._look_once_more, after=self._timeout) if self._timeout else None
        try:
            received = await self._response.content.readany()
        finally:
            if self._limit is not None:
                self._limit.cancel(self._look_once_more)
                self._limit.cancel(self._give_up)
        self._reads = self._reads + 1 if len(received) < _BULK else _PROMPT_READS - 1
        return received

    async def read_all(self) -> bytes:
        pieces = []
        while piece := await self.read(rests=False):
            pieces.append(piece)
        return b"".join(pieces)

    async def skip_rest(self) -> None:
        """Reading to the end frees the connection for another call."""
        from aiohttp import ClientError

        if not self._response.content.is_eof():
            with suppress(TimeoutError, ClientError):
                async with asyncio.timeout(1):
                    await self.read_all()

    def _look_once_more(self) -> None:
        """The loop may have been blocked, with the server's bytes waiting in the socket."""
        self._limit = at_tick(self._give_up, after=_LAST_LOOK)

    def _give_up(self) -> None:
        from aiohttp import SocketTimeoutError

        self._response.content.set_exception(SocketTimeoutError("the server has fallen silent"))

    def _rest(self) -> None:
        """Leaves what comes in the socket until the next tick, since a wake-up costs far more than a piece of text.

        A low-water mark still lets the connection's end through, at which a paused TLS transport would lose its data.
        """
        if _CAN_REST and (transport := self._response.connection and self._response.connection.transport):
            _wake_at(transport, _BULK)
            at_tick(partial(_wake_at, transport, 1))


def _wake_at(transport: asyncio.Transport, size: int) -> None:
    if not transport.is_closing() and (connection := transport.get_extra_info("socket")):
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
