"""A script holds Redis for as long as it takes to copy its values. So large ones go ahead, in pieces."""

import asyncio

from interlock.broker.cold.reader import Cold, Frozen
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import Attached
from interlock.schemas.commit import Bulk
from interlock.schemas.limits import MIB

_SMALL = 2048
_POINTER = b"\xff"  # which no text begins with


async def staged(runner: ScriptRunner, run_id: str, values: dict[str, Attached]) -> tuple[dict[str, Attached], Bulk]:
    """The values by role, with a pointer for each that was sent ahead; and what the commit has to keep."""
    if sum(map(len, values.values())) <= MIB:
        return values, {}
    large = {role: value for role, value in values.items() if len(value) > _SMALL}
    bulk = await _send_ahead(runner, ids.partition_of(run_id), run_id, large)
    return values | {role: Attached(_POINTER + f"{name} {n}".encode()) for role, (name, n) in bulk.items()}, bulk


async def staged_files(
    runner: ScriptRunner, partition: int, owner: str, files: dict[str, Attached]
) -> tuple[dict[str, Attached], Bulk]:
    """The digests without their bytes, which always go ahead; and what files.lua has to store."""
    new = {f"file {digest}": data for digest, data in files.items() if data}
    return dict.fromkeys(files, Attached()), await _send_ahead(runner, partition, owner, new)


async def _send_ahead(runner: ScriptRunner, partition: int, owner: str, values: dict[str, Attached]) -> Bulk:
    bulk, pieces = {}, []
    for role, value in values.items():
        name, starts = ids.new_token(), range(0, len(value), MIB)
        bulk[role] = name, len(starts)
        pieces += [{"name": name, "number": at // MIB, "piece": Attached(value[at : at + MIB])} for at in starts]
    await asyncio.gather(*(runner.call("stage_piece", partition, {"run": owner} | piece) for piece in pieces))
    return bulk


async def resolved(cold: Cold, run_id: str, stored: bytes) -> bytes:
    """The value, even if only a pointer to it was stored. Empty if that has been deleted since."""
    if not stored.startswith(_POINTER):
        return stored
    name, count = stored[1:].decode().split()
    pieces = await asyncio.gather(*(read_part(cold, run_id, name, number) for number in range(int(count))))
    return b"".join(pieces) if all(pieces) else b""


async def read_part(cold: Cold, run_id: str, name: str, number: int | None = None) -> bytes:
    """A part of the head, or with `number` a piece of a bulk value."""
    role, field = ("parts", name) if number is None else (f"bulk:{name}", str(number))

    async def instead(frozen: Frozen) -> bytes:
        return (await frozen.hash(role)).get(field.encode(), b"")

    input = {"run": run_id, "name": name} | ({} if number is None else {"number": number})
    return bytes(await cold.call("read_part", ids.partition_of(run_id), input, instead))
