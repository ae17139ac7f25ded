"""Reading what has moved. A script that finds its run or session gone says which pack has it; see cold.lua."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast
from zlib import crc32

from cachetools import TTLCache

from interlock.broker.cold.objects import Objects
from interlock.broker.cold.packs import Catalogue, Item, Pack, Span, decode_key, decode_pack
from interlock.broker.transport.script_runner import Moved, ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import Attached
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.limits import MIB
from interlock.schemas.summaries import order_of

T = TypeVar("T")

_BLOCK = 256 * 1024  # neighbours are mostly read together, and a bucket charges for each request
_CACHED_BYTES = 64 * MIB
_CACHED_SECONDS = 60
_ASKED_AT_ONCE = 500
_VALUES_A_PIECE = 2000


class Frozen(NamedTuple):
    """One run or session in its pack."""

    cold: "Cold"
    pack: Pack
    item: Item

    async def key(self, role: str) -> list[bytes]:
        span = self.item.spans.get(role)
        return decode_key(await self.cold.checked(self.pack, span)) if span else []

    async def hash(self, role: str) -> dict[bytes, bytes]:
        flat = await self.key(role)
        return dict(zip(flat[::2], flat[1::2], strict=True))

    async def entries(self, role: str, first: str, last: str) -> list[bytes]:
        """A stream's ids and values, between bounds as XRANGE takes them."""
        low = [0, 0] if first == "-" else order_of(first.lstrip("(") + "-0" * ("-" not in first))
        flat, rows = await self.key(role), list[bytes]()
        for entry, value in zip(flat[::2], flat[1::2], strict=True):
            at = order_of(entry.decode())
            if (at > low or (at == low and first[0] != "(")) and (last == "+" or at <= order_of(last)):
                rows += entry, value
        return rows


class Cold:
    def __init__(self, runner: ScriptRunner) -> None:
        self.runner = runner
        self._stores: dict[str, Objects] = {}
        # Objects never change, and Redis is asked first each time, so this never gives what has been deleted.
        self._cached: TTLCache[object, tuple[int, asyncio.Future[Any]]] = TTLCache(
            _CACHED_BYTES, _CACHED_SECONDS, getsizeof=lambda entry: entry[0]
        )

    def close(self) -> None:
        while self._stores:
            self._stores.popitem()[1].close()

    def objects(self, address: str) -> Objects:
        if address not in self._stores:
            self._stores[address] = Objects(address, self.runner.address.namespace)
        return self._stores[address]

    async def call(
        self, script: str, partition: int, input: object, instead: Callable[[Frozen], Awaitable[Any]] | None = None
    ) -> Any:
        """Runs a script. If what it needs has moved, `instead` gives the result, or else that is brought back."""
        tried = None
        while True:
            try:
                return await self.runner.call(script, partition, input)
            except Moved as moved:
                id, pack = moved.args[0], decode_pack(moved.args[1])
            try:
                frozen = Frozen(self, pack, (await self.catalogue(pack)).items[id])
                if instead is not None:
                    return await instead(frozen)
                await self.thaw(partition, frozen)
            except DamagedObjectError:
                if tried == pack.object:  # or else it may just have been written anew
                    raise
                tried = pack.object

    async def thaw(self, partition: int, frozen: Frozen) -> None:
        _, pack, item = frozen
        keys = {role: list(map(Attached, await frozen.key(role))) for role in item.spans}
        input = {"id": item.id, "tenant": item.tenant, "at": item.at, "pack": pack.number, "shelf": pack.shelf}
        input |= {"head": keys.pop("head"), "roles": keys}
        if sum(span.size for span in item.spans.values()) > MIB:
            token = ids.new_token()
            pieces = [(role, piece) for role, values in keys.items() for piece in _pieces(values)]
            for number, (role, piece) in enumerate(pieces):
                staging = {"token": token, "number": number, "role": role, "values": piece}
                await self.runner.call("stage_thaw", partition, staging)
            input |= {"roles": {}, "token": token, "pieces": len(pieces), "staged": list(keys)}
        await self.runner.call("thaw", partition, input)

    async def packs(self, partition: int, numbers: Sequence[int]) -> list[Pack]:
        """Those that are still there."""
        return [decode_pack(each) for each in await self._ask(partition, "numbers", numbers) if each]

    async def contents(self, partition: int, number: int) -> tuple[Pack, Catalogue] | None:
        tried = None
        while packs := await self.packs(partition, [number]):
            try:
                return packs[0], await self.catalogue(packs[0])
            except DamagedObjectError:
                if tried == packs[0].object:
                    raise
                tried = packs[0].object
        return None

    async def only_in(self, partition: int, pack: Pack, items: Iterable[Item]) -> list[Item]:
        """Without those that have been brought back, or deleted, since the pack was written."""
        items = list(items)
        places = await self._ask(partition, "ids", [item.id for item in items])
        return [item for item, place in zip(items, places, strict=True) if place == pack.number]

    async def catalogue(self, pack: Pack) -> Catalogue:
        async def read() -> Catalogue:
            span = pack.catalogue
            return Catalogue(self.verified(pack, span, await self.read(pack, span.start, span.size)))

        return await self._once(pack.object, 6 * pack.catalogue.size, read)

    async def checked(self, pack: Pack, span: Span) -> bytes:
        start, size = span.start, span.size
        if start // _BLOCK == (start + size) // _BLOCK:
            start -= start % _BLOCK
            size = min(_BLOCK, pack.length - start)
        data = await self._once((pack.object, start, size), size, partial(self.read, pack, start, size))
        return self.verified(pack, span, data[span.start - start : span.start - start + span.size])

    def read(self, pack: Pack, start: int, size: int) -> Awaitable[bytes]:
        return self.objects(pack.address).read(pack.store, pack.object, start, size)

    def verified(self, pack: Pack, span: Span, data: bytes) -> bytes:
        if len(data) != span.size or crc32(data) != span.checksum:
            self._cached.clear()  # so that it is read again once it has been restored
            raise DamagedObjectError(pack.object, "damaged")
        return data

    async def _once(self, key: object, size: int, read: Callable[[], Awaitable[T]]) -> T:
        """Those who ask at the same time share one read."""

        def forget_if_failed(reading: asyncio.Future[T]) -> None:
            if reading.cancelled() or reading.exception():
                self._cached.pop(key, None)

        if size > _CACHED_BYTES:
            return await read()
        if (entry := self._cached.get(key)) is None:
            entry = self._cached[key] = size, asyncio.ensure_future(read())
            entry[1].add_done_callback(forget_if_failed)
        return cast("T", await asyncio.shield(entry[1]))

    async def _ask(self, partition: int, what: str, names: Sequence[object]) -> list[Any]:
        batches = (names[at : at + _ASKED_AT_ONCE] for at in range(0, len(names), _ASKED_AT_ONCE))
        return [each for batch in batches for each in await self.runner.call("find_packs", partition, {what: batch})]


class Lasting:
    """Typed calls to the scripts of one subject, whose data may have moved."""

    def __init__(self, cold: Cold) -> None:
        self._cold, self._runner = cold, cold.runner


def _pieces(values: list[Attached]) -> Iterator[list[Attached]]:
    """Each is little enough for one script, and parts no name from its value."""
    start = size = 0
    for end in range(2, len(values) + 2, 2):
        size += sum(map(len, values[end - 2 : end]))
        if size >= MIB or end - start == _VALUES_A_PIECE or end >= len(values):
            yield values[start:end]
            start, size = end, 0
