"""Moving a shelf's oldest items: read them, write a pack, read it back, and only then delete them from Redis."""

from operator import itemgetter
from typing import NamedTuple

from msgspec import Raw, Struct, msgpack

from interlock.broker.cold.keeper import Keeper
from interlock.broker.cold.objects import Objects
from interlock.broker.cold.packs import Encoded, Item, Packing, decode_key, encode
from interlock.schemas.limits import MIB

FULL = 1000
_FULL_BYTES = 16 * MIB
_AT_ONCE = 100


class Shelf(NamedTuple):
    """One of retention's indexes, by its key. Its items move `after` so many ms, and expire after `keep`."""

    name: str
    after: int | None
    keep: int | None


class _Found(Struct, array_like=True, gc=False):
    """As read_items.lua gives it. One that is in use has only its id."""

    id: str
    at: int = 0
    stamp: str = ""
    tenant: str = ""
    members: list[str] = []
    head: Raw = Raw()
    roles: list[tuple[str, Raw, str]] = []


_decode_page = msgpack.Decoder(list[_Found]).decode


class Mover:
    def __init__(self, keeper: Keeper, objects: Objects, shelf: Shelf) -> None:
        self._keeper, self._objects, self._shelf = keeper, objects, shelf
        self._runner, self._partition = keeper.cold.runner, keeper.partition
        self._packing = Packing()
        self._stamps: list[str] = []
        self._stuck = 0

    async def move(self, slack: int) -> None:
        """One pack. Unless another is full sooner, the next comes after `slack` ms."""
        keeper, shelf, items = self._keeper, self._shelf.name, self._packing.items
        await self._gather()
        if items:
            pack = await keeper.write(self._objects, self._packing, shelf)
            rows = [(each.id, each.tenant, each.at, stamp) for each, stamp in zip(items, self._stamps, strict=True)]
            rows.sort(key=itemgetter(1))  # so that a tenant's counts are rewritten in one call, not in each
            for at in range(0, len(rows), _AT_ONCE):
                await keeper.call("move_items", pack=pack.number, shelf=shelf, items=rows[at : at + _AT_ONCE])
        is_large = len(items) < FULL and self._is_full()
        await keeper.call("note_chore", packed=shelf, stuck=self._stuck, ms=1 if is_large else slack)

    def _is_full(self) -> bool:
        return len(self._packing.items) >= FULL or self._packing.length >= _FULL_BYTES

    async def _gather(self) -> None:
        (name, after, keep), now, seen = self._shelf, self._runner.now(self._partition), set()
        query = {"shelf": name, "from": now - keep if keep else 0, "to": now - (after or 0)}
        skip = 0
        while not self._is_full():
            count = min(_AT_ONCE, FULL - len(self._packing.items))
            reply = await self._runner.call("read_items", self._partition, query | {"skip": skip, "count": count})
            if not (page := _decode_page(reply)):
                return
            skip += len(page)
            for found in page:
                if found.id in seen or self._is_full():
                    continue
                seen.add(found.id)
                if found.stamp:
                    await self._add(found)
                else:
                    self._stuck += 1

    async def _add(self, found: _Found) -> None:
        id, tenant = found.id, found.tenant
        keys: dict[str, Encoded] = {"head": found.head}
        for role, start, cursor in found.roles:
            keys[role] = start
            if cursor:
                keys[role] = encode(decode_key(start) + await self._rest(id, tenant, role, {"cursor": cursor}))
        for digest in decode_key(keys["files"])[::2] if "files" in keys else ():
            if self._packing.has_file(tenant, file := f"file:{digest.decode()}"):
                keys[file] = b""
            elif pieces := await self._rest(id, tenant, file, {}):
                keys[file] = encode(pieces)
        scopes = [] if id.startswith("run_") else decode_key(found.head)[1::2]
        self._packing.add(Item(id, tenant, found.at, found.members, scopes, {}), keys)
        self._stamps.append(found.stamp)

    async def _rest(self, id: str, tenant: str, role: str, start: dict[str, str]) -> list[bytes]:
        flat, input = [], {"id": id, "tenant": tenant, "role": role}
        while True:
            page, cursor = await self._runner.call("read_on", self._partition, input | start)
            flat += page
            if not cursor:
                return flat
            start = {"cursor": cursor.decode()}
