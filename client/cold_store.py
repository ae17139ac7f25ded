"""What operators do to the cold store: check it, and give up an object that is lost."""

from typing import NamedTuple

from msgspec import json

from interlock.broker.cold.keeper import Keeper
from interlock.broker.cold.objects import AnotherStoreError
from interlock.broker.cold.packs import Pack
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import read_hash
from interlock.schemas.codec import dumps
from interlock.schemas.errors import StateError
from interlock.schemas.limits import DEFAULT_LEASE


class ColdReport(NamedTuple):
    """`failures` are what workers last met. `lost` are the objects that are missing or have another size."""

    addresses: list[str]
    objects: int
    size: int
    failures: list[str]
    lost: list[str]


async def examine(connection: Connection) -> ColdReport:
    """Raises `ColdStoreError` if a store cannot be listed from here."""
    packs, failures = [], set()
    for partition in await connection.directory.partitions(None):
        packs += await _packs(connection, partition)
        failures.add((await read_hash(connection.runner, partition, "cold_state")).get("failure", ""))
    sizes: dict[str, int] = {}
    for address, store in {(pack.address, pack.store) for pack in packs}:
        await connection.cold.objects(address).check(store)
        sizes |= await connection.cold.objects(address).sizes()
    odd = [pack for pack in packs if sizes.get(pack.object) != pack.length]
    # A pack may have been written anew since it was read.
    lost = [
        pack.object for pack in odd if [pack] == await connection.cold.packs(_partition_of(pack.object), [pack.number])
    ]
    addresses = sorted({pack.address for pack in packs})
    return ColdReport(addresses, len(packs), sum(pack.length for pack in packs), sorted(failures - {""}), lost)


async def write_off(connection: Connection, name: str) -> tuple[int, int]:
    """Of an object, or with an address of a whole store: how many items are back in Redis, and how many are lost."""
    name, saved, held, is_known = name.strip(), 0, 0, False
    for partition in await connection.unconfined("cannot write an object off").directory.partitions(None):
        keeper = Keeper(connection.cold, connection.replicas, partition, DEFAULT_LEASE)
        async with keeper.next_turn():
            stores = await read_hash(connection.runner, partition, "cold_stores")
            lost = {store: json.decode(at) for store, at in stores.items() if at == dumps(name)}
            if lost and await _is_there(connection, *next(iter(lost.items()))):
                raise StateError(f"the cold store at {name} is there; write off only the objects that it has lost")
            sizes = await read_hash(connection.runner, partition, "pack_sizes")
            for pack in await _packs(connection, partition):
                if name in (pack.object, pack.address):
                    if pack.store not in lost and not await _is_there(connection, pack.store, pack.address):
                        lost[pack.store] = pack.address
                    saved, held = saved + await keeper.write_off(pack), held + int(sizes.get(str(pack.number), 0))
                    is_known = True
            for store in lost:
                await keeper.call("forget_store", store=store)
                is_known = True
    if not is_known:
        raise StateError(
            f"the cold store has no object {name!r:.120} in use; `interlock doctor` names those it has lost"
        )
    return saved, held - saved


async def _is_there(connection: Connection, store: str, address: str) -> bool:
    try:
        await connection.cold.objects(address).check(store)
    except AnotherStoreError:
        return False
    return True


async def _packs(connection: Connection, partition: int) -> list[Pack]:
    numbers = await read_hash(connection.runner, partition, "packs", in_pages=True)
    return await connection.cold.packs(partition, list(map(int, numbers)))


def _partition_of(name: str) -> int:
    return int(name.split("/")[-2])
