"""Which of a tenant's partitions gets a run: by its session, else by its idempotency key, else in turn.

More shards move nothing. A session is looked for where each earlier number of them would have put it, and a partition
that knows of more shards than a client refuses to begin anything for it; see shards.lua.
"""

import asyncio
from itertools import count
from random import randrange
from typing import NamedTuple

from msgspec import Struct

from interlock.broker.stores.runs import given
from interlock.broker.transport.script_runner import ScriptRunner

_HAS_SESSION, _HAS_KEY = 1, 2
_turns = count(randrange(1 << 20))  # so that programs which submit one run each do not all begin with the same


class Shards(Struct, frozen=True):
    """`counts` are the numbers of them that it has had. Until they are `marked`, some do not know of the last."""

    partitions: tuple[int, ...]
    counts: tuple[int, ...] = (1,)
    marked: bool = True


class Place(NamedTuple):
    """`shards` is the count by which the partition was chosen."""

    partition: int
    shards: int


async def place_among(runner: ScriptRunner, shards: Shards, session: str | None, idempotency: str | None) -> Place:
    partitions, anchor = shards.partitions, session or idempotency
    number = int(anchor[:8], 16) if anchor else next(_turns)
    chosen = Place(partitions[number % len(partitions)], len(partitions))
    # A key may have come with another session before, which has to be refused as a conflict.
    earlier = set(partitions) if idempotency else {partitions[number % each] for each in shards.counts if session}
    others, wanted = sorted(earlier - {chosen.partition}), given(session=session, idempotency=idempotency)
    if others and idempotency:
        others.append(chosen.partition)
    found = await asyncio.gather(*(runner.call("look_in_shard", each, wanted) for each in others))
    for sign in (_HAS_KEY, _HAS_SESSION):
        if sign in found:
            return Place(others[found.index(sign)], 0)
    return chosen
