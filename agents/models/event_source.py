"""Reading server-sent events, as many at a time as have arrived."""

import asyncio
import os
import re
import socket
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from interlock.models.endpoint import connection_error
from interlock.models.ticks import at_tick

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_PROMPT_READS = 4  # so that a short reply, and a long one's first words, wait for no tick
_BULK = 32_768  # a read that large is behind already
# Elsewhere, lowering the mark may not wake a reader for what has come already.
_CAN_REST = os.uname().sysname == "Linux" and [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [4, 18]
_LINE_END = re.compile(rb"\r\n?")
_NO_PART_AFTER = {b"": b"\xef\xbb\xbf", b"\r": b"\n"}  # a byte order mark at the start; half a line end
_EMPTY_EVENTS = (b"ping", b"keepalive")


class EventSource:
    __slots__ = ("_last_byte", "_reads", "_response", "_unfinished", "finished")

    def __init__(self, response: "ClientResponse") -> None:
        self.finished = False
        self._response = response
        self._unfinished: list[bytes] = []
        self._last_byte = b""
        self._reads = 0

    async def read(self) -> list[bytes]:
        """The data of each event that has arrived. One that the stream's end has cut off is left out."""
        if self._reads >= _PROMPT_READS:
            _rest(self._response)
        received = await self._response.content.readany()
        self.finished = not received
        self._reads = self._reads + 1 if len(received) < _BULK else _PROMPT_READS - 1
        data = received.removeprefix(_NO_PART_AFTER.get(self._last_byte, b""))
        self._last_byte, unfinished = received[-1:], self._unfinished
        data = _LINE_END.sub(b"\n", data) if b"\r" in data else data
        if b"\n\n" in data or (data.startswith(b"\n") and unfinished and unfinished[-1].endswith(b"\n")):
            *events, rest = b"".join((*unfinished, data)).split(b"\n\n")
            self._unfinished = [rest]
            return [found for event in events if (found := _data_of(event))]
        if data:
            unfinished.append(data)
        return []

    async def finish(self) -> None:
        """Reading to the end frees the connection for another call."""
        if not self._response.content.is_eof():
            with suppress(TimeoutError, connection_error()):
                async with asyncio.timeout(1):
                    await self._response.content.read()


def _data_of(event: bytes) -> bytes:
    if event.startswith(b"data:") and b"\n" not in event:
        return event[5:].strip()
    fields = [line.partition(b":") for line in event.split(b"\n")]
    if any(name == b"event" and value.strip() in _EMPTY_EVENTS for name, _, value in fields):
        return b""
    return b"\n".join(value for name, _, value in fields if name == b"data").strip()


def _rest(response: "ClientResponse") -> None:
    """Leaves what comes in the socket until the next tick, since a wake-up costs far more than a piece of text.

    A low-water mark still lets the connection's end through, at which a paused TLS transport would lose its data.
    """
    if _CAN_REST and (transport := response.connection and response.connection.transport):
        _wake_at(transport, _BULK)
        at_tick(partial(_wake_at, transport, 1))


def _wake_at(transport: asyncio.Transport, size: int) -> None:
    if not transport.is_closing() and (connection := transport.get_extra_info("socket")):
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
