"""One queue's supply of work in one process. It reads only as much as there is free capacity."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import Context
from typing import NamedTuple

from interlock.broker.stores.lanes import Delivery, LaneStore
from interlock.schemas.errors import InterlockError
from interlock.schemas.steps import SUSPICION

log = logging.getLogger("interlock.worker")

# Small enough that a burst spreads over the workers.
_TAKE_AT_ONCE = 64
_STALLED_AFTER = 0.5

Source = tuple[int, str]  # partition and lane


class Taker(NamedTuple):
    """What a worker's prefetchers share."""

    store: LaneStore
    consumer: str
    lease_ms: int
    suspects: set[Delivery]
    reclaiming: asyncio.Lock


class Prefetcher:
    """Lives on the worker's loop. Sources with work are served in order of virtual time, as tenants are in a lane."""

    def __init__(self, taker: Taker, lanes: Sequence[str], capacity: int, deliver: Callable[[Delivery], None]) -> None:
        self.lanes = lanes
        self.capacity = capacity
        self.held: dict[tuple[int, str, str], Delivery] = {}
        self.reading = True
        self._store, self._consumer, self._lease_ms, self._suspects, self._reclaiming = taker
        self._deliver = deliver
        self._reserved = 0
        self._lent = 0
        self._ready: dict[Source, float] = {}
        self._last_turn: dict[Source, float] = {}
        self._abandoned: set[Source] = set()
        self._rung: set[Source] = set()
        self._clock = 0.0
        self.stalled: dict[int, asyncio.Task[None]] = {}
        self.pump: asyncio.Task[None] | None = None

    @property
    def free(self) -> int:
        return self.capacity - len(self.held) - self._reserved + self._lent

    def wake(self, source: Source, *, abandoned: bool = False) -> None:
        self._ready.setdefault(source, max(self._clock, self._last_turn.get(source, 0.0)))
        self._rung.add(source)
        if abandoned:
            self._abandoned.add(source)
        self._start_pump()

    def reserve(self) -> bool:
        """Claims a slot for a step that a commit hands straight back, unless other work is waiting for slots."""
        if not self.reading or self.free <= (self.capacity // 2 if self._ready else 0):
            return False
        self._reserved += 1
        return True

    def end_reservation(self, delivery: Delivery | None) -> None:
        self._reserved -= 1
        if delivery is not None:
            self.hold(delivery)
        self._start_pump()

    @contextmanager
    def slot_lent(self) -> Iterator[None]:
        """For a step that only waits. Its entry stays held, and another step may use its slot."""
        self._lent += 1
        self._start_pump()
        try:
            yield
        finally:
            self._lent -= 1

    def release(self, delivery: Delivery) -> None:
        """Frees the slot and stops the heartbeat. An entry that was not acknowledged is reclaimed after its lease."""
        self.held.pop(_key(delivery), None)
        self._suspects.discard(delivery)
        self._start_pump()

    def hold(self, delivery: Delivery) -> bool:
        """False for an entry that this process is still working on, which it can reclaim after a stall."""
        if self.held.setdefault(_key(delivery), delivery) is not delivery:
            return False
        if delivery.suspicion:
            self._suspects.add(delivery)
        return True

    def _next_source(self) -> Source | None:
        if not self._ready or not self.reading or self.free <= 0:
            return None
        sources = [each for each in self._ready if each[0] not in self.stalled] if self.stalled else self._ready
        return min(sources, key=self._ready.__getitem__, default=None)

    def _start_pump(self) -> None:
        if self.pump is None and self._next_source() is not None:
            self.pump = asyncio.create_task(self._pump(), context=Context())  # not that of the step that freed a slot

    async def _pump(self) -> None:
        try:
            while (source := self._next_source()) is not None:
                # A worker's prefetchers share one budget for suspects, so only one at a time may spend it.
                async with self._reclaiming if source in self._abandoned else nullcontext():
                    if self.reading and self.free > 0:
                        await self._take_unless_stalled(source)
        finally:
            self.pump = None

    async def _take_unless_stalled(self, source: Source) -> None:
        """A shard that hangs must not hold up the others, so its take is left behind and gives up its slots."""
        count = min(_TAKE_AT_ONCE, math.ceil(self.free / len(self._ready)))
        if len(self._ready) > 1:  # a whole take goes to one source, so a large one would blur their shares
            count = min(count, max(1, self.capacity // 16))
        take = asyncio.create_task(self._take(source, count))
        self._reserved += count
        try:
            await asyncio.wait([take], timeout=_STALLED_AFTER)
        finally:
            self._reserved -= count
        if not take.done():
            self.stalled[source[0]] = take
            take.add_done_callback(lambda _: self._recovered(source[0]))

    def _recovered(self, partition: int) -> None:
        del self.stalled[partition]
        self._start_pump()

    async def _take(self, source: Source, count: int) -> None:
        reclaiming = source in self._abandoned
        self._rung.discard(source)
        try:
            taken = await self._store.take(
                *source,
                consumer=self._consumer,
                count=count,
                lease_ms=self._lease_ms if reclaiming else None,
                suspects=SUSPICION[-1] - sum(each.suspicion for each in self._suspects),
            )
        except InterlockError as error:
            log.error("cannot read lane %s: %s", source[1], error)
            del self._ready[source]  # the next tick brings it back
            return
        turn = self._ready[source]
        self._clock = max(self._clock, turn)
        # A lane without tenants has no virtual time of its own.
        passed = taken.virtual_time if any(each.entry.tenant for each in taken.deliveries) else len(taken.deliveries)
        self._ready[source] = self._last_turn[source] = turn + passed
        if reclaiming and not (taken.more and taken.deliveries[-1].deliveries > 1):
            self._abandoned.discard(source)
        if not taken.more and source not in self._rung:
            del self._ready[source]
        for delivery in taken.deliveries:
            if self.hold(delivery):
                self._deliver(delivery)


def _key(delivery: Delivery) -> tuple[int, str, str]:
    return delivery.partition, delivery.entry.lane, delivery.entry.id
