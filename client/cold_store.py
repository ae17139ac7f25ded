"""What operators do to the cold store: check it, and give up an object that is lost."""

from typing import NamedTuple

from interlock.broker.cold.keeper import Keeper
from interlock.broker.cold.packs import Pack
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import read_hash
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
    """How many of its runs or sessions could still be read and are back in Redis, and how many are lost."""
    for partition in await connection.unconfined("cannot write an object off").directory.partitions(None):
        keeper = Keeper(connection.cold, connection.replicas, partition, DEFAULT_LEASE)
        async with keeper.next_turn():
            for pack in await _packs(connection, partition):
                if pack.object == name.strip():
                    held = int((await read_hash(connection.runner, partition, "pack_sizes")).get(str(pack.number), 0))
                    saved = await keeper.write_off(pack)
                    return saved, held - saved
    raise StateError(f"the cold store has no object {name!r:.120} in use; `interlock doctor` names those that are lost")


async def _packs(connection: Connection, partition: int) -> list[Pack]:
    numbers = await read_hash(connection.runner, partition, "packs", in_pages=True)
    return await connection.cold.packs(partition, list(map(int, numbers)))


def _partition_of(name: str) -> int:
    return int(name.split("/")[-2])
