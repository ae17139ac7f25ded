"""Keeps a worker's prefetchers supplied: listens for bells, fires timers, renews leases and finds abandoned entries."""

import asyncio
import logging
import math
import os
import socket
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from interlock.broker.queue.prefetcher import Prefetcher, Taker
from interlock.broker.stores.directory import Directory
from interlock.broker.stores.lanes import Delivery, LaneStore
from interlock.broker.transport.listener import Listener, Mailbox
from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.broker.transport.topology import stop_task
from interlock.schemas.address import Address
from interlock.schemas.ids import new_token
from interlock.schemas.steps import Stage
from interlock.schemas.steps import lane as lane_of

log = logging.getLogger("interlock.worker")

TICK = 1.0
_DIRECTORY_EVERY = 5.0


class Scheduler:
    """Lives on the worker's loop."""

    def __init__(self, address: Address, *, lease: float) -> None:
        self.runner = ScriptRunner(address, patience=math.inf)
        self.lanes = LaneStore(self.runner)
        self.directory = Directory(self.runner)
        self.consumer = f"{socket.gethostname()}-{os.getpid()}-{new_token()[:6]}"
        self.lease = lease
        self.prefetchers: dict[str, Prefetcher] = {}
        self.listener = Listener(self.runner, "workers", self.consumer)
        self.other_leases: list[Callable[[ScriptRunner], Awaitable[object]]] = []  # each renews over a given runner
        self._spawned: set[asyncio.Task[None]] = set()
        self._returning: set[asyncio.Task[None]] = set()
        self._taker = Taker(self.lanes, self.consumer, int(lease * 1000), set(), asyncio.Lock())
        self._alarms: dict[int, Mailbox] = {}
        self.holdings = ExitStack()  # what its background work uses, closed once that has stopped
        self._loops: list[asyncio.Task[None]] = []

    @property
    def partitions(self) -> list[int]:
        return list(self._alarms)

    @property
    def broken(self) -> bool:
        """Whether its heartbeats and timers have ended, as when a library cancels every task of the loop."""
        return any(loop.done() for loop in self._loops)

    async def start(self) -> None:
        await self._find_partitions()
        await self.listener.ready(DIRECTORY)
        alarm = Mailbox()
        self.listener.add("directory", alarm.put)
        self.repeat(self._find_partitions, _DIRECTORY_EVERY, alarm)

    def accept_hand_overs(self, deliver: Callable[[Delivery], None]) -> None:
        """Takes the entries that Redis claims for this worker; see hand_over.lua."""

        def on_entry(text: bytes) -> None:
            if not text:
                return
            partition, lane, *row = text.split(b"\t")
            delivery = Delivery.of(int(partition), lane.decode(), self.consumer, row)
            prefetcher = self.prefetchers.get(delivery.entry.lane)
            if prefetcher is None or not prefetcher.reading or prefetcher.free <= 0:
                returning = asyncio.create_task(self.lanes.give_back(delivery))
                self._returning.add(returning)
                returning.add_done_callback(self._returning.discard)
            elif prefetcher.hold(delivery):
                deliver(delivery)

        self.listener.add("entry", on_entry)

    def open_prefetcher(self, lanes: Sequence[str], capacity: int, deliver: Callable[[Delivery], None]) -> Prefetcher:
        prefetcher = Prefetcher(self._taker, lanes, capacity, deliver)
        self.prefetchers |= dict.fromkeys(lanes, prefetcher)
        for alarm in self._alarms.values():
            alarm.put(b"")
        return prefetcher

    async def close_prefetcher(self, prefetcher: Prefetcher) -> None:
        """Gives back whatever the prefetcher still holds."""
        prefetcher.reading = False
        if prefetcher.pump is not None:
            await asyncio.wait([prefetcher.pump])
        if prefetcher.stalled:
            await asyncio.wait(prefetcher.stalled.values(), timeout=TICK)
        await asyncio.gather(*(self.lanes.give_back(delivery) for delivery in prefetcher.held.values()))
        prefetcher.held.clear()
        self.prefetchers = {lane: other for lane, other in self.prefetchers.items() if other is not prefetcher}
        sources = [(partition, lane) for partition in self._alarms for lane in prefetcher.lanes]
        await asyncio.gather(*(self.lanes.forget_idle_consumers(*source) for source in sources))

    async def close(self) -> None:
        await self.listener.leave()  # or a decision that was handed over meanwhile would wait out its lease
        await asyncio.gather(*map(stop_task, [*self._loops, *self._spawned]), self.listener.close())
        self.holdings.close()
        if self._returning:
            await asyncio.wait(self._returning, timeout=TICK)
        await self.runner.close()

    def repeat(self, work: Callable[[], Awaitable[float | None]], every: float, alarm: Mailbox | None = None) -> None:
        """Runs `work` until the scheduler closes: every so many seconds, or sooner if it says so or the alarm rings."""

        async def loop(alarm: Mailbox) -> None:
            while True:
                sooner = None
                try:
                    sooner = await work()
                except Exception:
                    log.exception("a background task failed and will run again")
                await alarm.take(every if sooner is None else min(every, sooner))

        self._loops.append(asyncio.create_task(loop(alarm or Mailbox())))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs `work` once, unless the scheduler closes first."""

        def forget(task: asyncio.Task[None]) -> None:
            self._spawned.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("a background task failed", exc_info=error)

        task = asyncio.create_task(work)
        self._spawned.add(task)
        task.add_done_callback(forget)
        return task

    def renewals_over(self, runner: ScriptRunner) -> Iterator[Awaitable[object]]:
        """Renews every lease from another thread's loop, while this one is blocked."""
        lanes = LaneStore(runner)
        for partition in self.partitions:
            held = self._held_in(partition)
            for lane in list(self.prefetchers):
                if not lane.startswith(f"{Stage.APPROVAL}:"):
                    # Also those that it has yet to learn of, from a reply that it cannot read now.
                    yield lanes.renew(partition, lane, self.consumer)
                elif lane in held:  # decisions that are handed over meanwhile are better off with another worker
                    yield lanes.renew(partition, lane, self.consumer, held[lane])
        for renew in list(self.other_leases):
            yield renew(runner)

    async def resend_lost_steps(self) -> None:
        """Mends runs whose queue entry is gone. A shard that is down keeps no other from being looked at."""
        agents = (await self.directory.read()).cards
        input = {"age": int(self.lease * 1000), "lanes": [lane_of(stage, name) for stage in Stage for name in agents]}

        async def mend(partition: int) -> None:
            for run_id in await asyncio.wait_for(self.runner.call("resend_lost", partition, input), self.lease):
                log.warning("the queue entry of %s had gone, and has been sent again", run_id.decode())

        await asyncio.gather(*map(mend, self.partitions), return_exceptions=True)

    async def _find_partitions(self) -> None:
        for partition in await self.directory.partitions(None):
            if partition not in self._alarms:
                await self.directory.prepare(partition)
                alarm = self._alarms[partition] = Mailbox()
                self.listener.add(str(partition), partial(self._on_bell, partition))
                self.spawn(self._listen_to(partition))
                self.repeat(partial(self.tick, partition), min(TICK, self.lease / 2), alarm)
                self.repeat(partial(self._renew, partition), self.lease / 4)

    async def _listen_to(self, partition: int) -> None:
        """Apart, since its node may be away. Then a look finds what came before the subscription."""
        await self.listener.ready(partition)
        self._alarms[partition].put(b"")

    def _on_bell(self, partition: int, text: bytes) -> None:
        lane = text.decode()
        if lane in self.prefetchers:
            self.prefetchers[lane].wake((partition, lane))
        elif lane in ("", "timers"):
            self._alarms[partition].put(text)

    async def tick(self, partition: int) -> float | None:
        survey = await self.lanes.tick(partition, lanes=list(self.prefetchers), lease_ms=int(self.lease * 1000))
        # After an outage every entry looks abandoned. Their owners get the time to say otherwise.
        settled = time.monotonic() - self.runner.recovered_at > self.lease / 2
        for lane in {*survey.waiting, *survey.abandoned} & self.prefetchers.keys():
            self.prefetchers[lane].wake((partition, lane), abandoned=settled and lane in survey.abandoned)
        return survey.next_timer

    async def _renew(self, partition: int) -> None:
        held = self._held_in(partition).items()
        await asyncio.gather(*(self.lanes.renew(partition, name, self.consumer, ids) for name, ids in held))

    def _held_in(self, partition: int) -> dict[str, list[str]]:
        held = defaultdict(list)
        for prefetcher in set(self.prefetchers.values()):
            for in_partition, lane, id in prefetcher.held.copy():  # the watchdog reads it from another thread
                if in_partition == partition:
                    held[lane].append(id)
        return held
