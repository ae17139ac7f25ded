"""Changing a partition's objects, which one process at a time may do.

An object is litter from before it is written until a pack names it, and again once the pack names another. So a keeper
may die at any point: the next one deletes what it left.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec import json

from interlock.broker.cold.objects import AnotherStoreError, Objects
from interlock.broker.cold.packs import Item, Pack, Packing, times_of
from interlock.broker.cold.reader import Cold, Frozen
from interlock.broker.transport.replicas import Proof, Replicas
from interlock.broker.transport.topology import stop_task
from interlock.schemas import ids
from interlock.schemas.codec import dumps
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.errors import ColdStoreError, InterlockError

# A replaced object stays this long, so that a Redis which syncs once a second cannot go back to one that has gone.
SETTLE_MS = 1500
_THAWED_AT_ONCE = 50


class TurnLost(ColdStoreError):
    """The keeper has stood still for longer than its lease."""


class Keeper:
    def __init__(self, cold: Cold, replicas: Replicas, partition: int, lease: float) -> None:
        self.cold, self.partition = cold, partition
        self._replicas = replicas
        self._lease = lease
        self._token = ids.new_token()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Gives False while it is another's."""

        async def renew() -> None:
            while await asyncio.sleep(self._lease / 4, True) and await self._take(self._lease, renews=True):
                pass

        if not await self._take(self._lease, renews=False):
            yield False
            return
        renewing = asyncio.create_task(renew())
        try:
            yield True
        finally:
            await stop_task(renewing)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._take(0, renews=True), 1)

    async def call(self, script: str, **input: object) -> Any:
        result = await self.cold.runner.call(script, self.partition, input | {"keeper": self._token})
        if result == b"lost":
            raise TurnLost("another process has taken over the work on the cold store; try again")
        return result

    async def write(self, objects: Objects, packing: Packing, shelf: str, replacing: Pack | None = None) -> Pack:
        """Stores a pack. None of a new one's items counts as moved yet."""
        if replacing:
            await objects.check(store := replacing.store)
        else:
            store = await objects.identify()
        name = f"{self.cold.runner.address.namespace}/{self.partition}/{ids.time_order(ids.new_run_id(0))}.pack"

        async def announce() -> tuple[Any, Proof | None]:
            number = await self.call("announce_object", store=store, address=dumps(objects.address), object=name)
            if number == b"taken":
                raise objects.is_another()
            return number, {"sent": name}

        number = await self._replicas.secure(self.partition, "a note of a new object", announce)
        data, catalogue = packing.finish()
        await objects.write(name, data)
        number, times = (replacing.number if replacing else number), times_of(packing.items)
        pack = Pack(number, store, name, shelf, len(packing.items), catalogue, *times)
        await self._name(pack, pack=dumps(pack), since=min(item.at for item in packing.items))
        return pack

    async def tidy(self, number: int) -> None:
        """Writes a pack anew, without the items that have been deleted or brought back."""
        if not (contents := await self.cold.contents(self.partition, number)):
            return None
        pack, catalogue = contents
        if not (kept := await self.cold.only_in(self.partition, pack, catalogue.items.values())):
            return await self._name(pack)
        data, packing = await self.cold.read(pack, 0, pack.length), Packing()
        for item in kept:
            cut = {role: (span, data[span.start : span.start + span.size]) for role, span in item.spans.items()}
            packing.add(item, {role: self.cold.verified(pack, *each) for role, each in cut.items()})
        await self.write(self.cold.objects(pack.address), packing, pack.shelf, pack)
        return None

    async def expire(self, number: int, until: int) -> None:
        """Brings back the items that are due for retention, which then deals with them as with any other."""
        if contents := await self.cold.contents(self.partition, number):
            pack, catalogue = contents
            kept = await self.cold.only_in(self.partition, pack, catalogue.items.values())
            await self._thaw(pack, [item for item in kept if item.at <= until])
            later = [item.at for item in kept if item.at > until]
            await self.call("note_chore", pack=number, shelf=pack.shelf, **({"since": min(later)} if later else {}))

    async def write_off(self, pack: Pack) -> int:
        """Brings back what can be read, and forgets the rest. Returns how many items were saved."""
        saved = 0
        with suppress(DamagedObjectError, AnotherStoreError):
            for item in await self.cold.only_in(self.partition, pack, (await self.cold.catalogue(pack)).items.values()):
                with suppress(DamagedObjectError):
                    await self._thaw(pack, [item])
                    saved += 1
        await self._name(pack)
        return saved

    async def clear_litter(self, *, all: bool = False) -> None:
        """With `all`, waits for what is not due yet."""
        for entry, address, due in (await self._chores(all))[1]:
            _, store, name = entry.decode().split(" ")
            objects = self.cold.objects(json.decode(address))
            wait = int(due) - self.cold.runner.now(self.partition)
            await asyncio.sleep(wait / 1000 if 0 < wait <= SETTLE_MS else 0)
            await objects.check(store)
            await objects.delete(name)
            if wait <= SETTLE_MS:
                await self.call("note_chore", deleted=entry.decode())

    async def purge(self) -> None:
        """Afterwards no object has anything that had been deleted before."""
        for number in (await self._chores(True))[0]:
            await self.tidy(int(number))
        await self.clear_litter(all=True)

    @asynccontextmanager
    async def next_turn(self) -> AsyncIterator[None]:
        while True:
            async with self.turn() as is_mine:
                if is_mine:
                    yield
                    return
            await asyncio.sleep(0.02)

    async def _chores(self, all: bool) -> Any:
        """As the replicas have them, since a failover must not bring back a pack whose object has been deleted."""

        async def read() -> tuple[Any, Proof | None]:
            chores = await self.call("read_chores", token=(token := ids.new_token()), all=all)
            return chores, {"sent": token} if chores[1] else None

        return await self._replicas.secure(self.partition, "the cold store's index", read)

    async def _thaw(self, pack: Pack, items: Collection[Item]) -> None:
        frozen = [Frozen(self.cold, pack, item) for item in items]
        for at in range(0, len(frozen), _THAWED_AT_ONCE):
            await asyncio.gather(*(self.cold.thaw(self.partition, each) for each in frozen[at : at + _THAWED_AT_ONCE]))

    async def _name(self, of: Pack, **new: object) -> None:
        await self.call("name_pack", number=of.number, shelf=of.shelf, settle=SETTLE_MS, **new)

    async def _take(self, seconds: float, *, renews: bool) -> bool:
        input = {"keeper": self._token, "ms": round(seconds * 1000), "renews": renews}
        try:
            return bool(await self.cold.runner.call("take_turn", self.partition, input))
        except InterlockError:
            if renews:  # the lease lapses instead
                return False
            raise
