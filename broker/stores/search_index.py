"""Typed calls to the scripts that keep each session's search index."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import msgspec

from interlock.broker.cold.reader import Cold
from interlock.broker.stores.runs import read_stream
from interlock.broker.stores.sessions import Stored
from interlock.schemas.messages import Message

# Also how many texts a retriever gets at once, and so the most work that a failure wastes.
_PAGE = 64


class Addition(msgspec.Struct, frozen=True):
    """An indexing message, as sessions.lua writes it. It holds no text and no name, so it may outlive an erasure."""

    key: str
    first: str
    last: str


class Indexed(NamedTuple):
    """`encoding` is None if the index has none from this retriever."""

    stored: Stored
    raw: bytes
    encoding: bytes | None


class SearchIndex:
    def __init__(self, cold: Cold, retriever: str) -> None:
        self._cold, self._runner = cold, cold.runner
        self._retriever = retriever

    async def want_indexing(self, partition: int, *, seconds: int) -> None:
        await self._runner.call("want_indexing", partition, {"ms": seconds * 1000})

    async def pages(self, partition: int, key: str, first: str, last: str) -> AsyncIterator[list[Indexed]]:
        async for rows in read_stream(self._cold, "read_session", partition, first, last, _PAGE, key=key, index=True):
            yield [self._opened(*row) for row in rows]

    async def write(self, partition: int, key: str, entries: Sequence[Indexed], encodings: Sequence[bytes]) -> None:
        inputs = [
            {
                "key": key,
                "id": entry.stored.id,
                "message": entry.raw.decode(),
                "encoding": f"{self._retriever} {b64encode(encoding).decode()}",
            }
            for entry, encoding in zip(entries, encodings, strict=True)
        ]
        await asyncio.gather(*(self._runner.call("write_index", partition, input) for input in inputs))

    def _opened(self, id: bytes, message: bytes, indexed: bytes) -> Indexed:
        retriever, _, encoding = indexed.decode().rpartition(" ")
        stored = Stored(id.decode(), msgspec.json.decode(message, type=Message))
        return Indexed(stored, message, b64decode(encoding) if retriever == self._retriever else None)
