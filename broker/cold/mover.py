"""Moving a shelf's oldest items: read them, write a pack, read it back, and only then delete them from Redis."""

from operator import itemgetter
from typing import Any, NamedTuple

from interlock.broker.cold.keeper import Keeper
from interlock.broker.cold.objects import Objects
from interlock.broker.cold.packs import Item, Packing, encode
from interlock.schemas.limits import MIB

FULL = 1000
_FULL_BYTES = 16 * MIB
_AT_ONCE = 100


class Shelf(NamedTuple):
    """One of retention's indexes, by its key. Its items move `after` so many ms, and expire after `keep`."""

    name: str
    after: int | None
    keep: int | None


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
            page = await self._runner.call("read_items", self._partition, query | {"skip": skip, "count": count})
            if not page:
                return
            skip += len(page)
            for id, *item in page:
                if id in seen or self._is_full():
                    continue
                seen.add(id)
                if item:
                    await self._add(id.decode(), *item)
                else:
                    self._stuck += 1

    async def _add(
        self, id: str, at: int, stamp: bytes, owner: bytes, members: list[bytes], head: list[bytes], roles: list[Any]
    ) -> None:
        tenant, keys = owner.decode(), {"head": encode(head)}
        for name, flat, cursor in roles:
            role = name.decode()
            if cursor:
                flat += await self._rest(id, tenant, role, {"cursor": cursor.decode()})
            if flat:
                keys[role] = encode(flat)
            for file in (f"file:{digest.decode()}" for digest in flat[::2]) if role == "files" else ():
                if self._packing.has_file(tenant, file):
                    keys[file] = b""
                elif pieces := await self._rest(id, tenant, file, {}):
                    keys[file] = encode(pieces)
        scopes = [] if id.startswith("run_") else head[1::2]
        self._packing.add(Item(id, tenant, at, [each.decode() for each in members], scopes, {}), keys)
        self._stamps.append(stamp.decode())

    async def _rest(self, id: str, tenant: str, role: str, start: dict[str, str]) -> list[bytes]:
        flat, input = [], {"id": id, "tenant": tenant, "role": role}
        while True:
            page, cursor = await self._runner.call("read_on", self._partition, input | start)
            flat += page
            if not cursor:
                return flat
            start = {"cursor": cursor.decode()}
