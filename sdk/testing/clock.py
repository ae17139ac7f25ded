"""Moving an in-memory Redis's time forward, from timer to timer, while its worker does what falls due."""

import asyncio
import math
import threading
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from interlock.actors.worker.stages import Stages
from interlock.agents.checks import MAX_WAIT_SECONDS, check_number
from interlock.broker.transport.loop_thread import LoopThread
from interlock.broker.transport.movable_time import MovableTime
from interlock.schemas.errors import StateError
from interlock.schemas.steps import Stage

_PAUSE = 0.005
# Steps that were under way before the call may be waiting for the test itself. Counted in looks, and not in
# seconds, so that a busy machine does not make a quick step pass for one of those.
_LOOKS_AT_EARLIER_STEPS = 200
# A model's `calls_per_minute` sets no timer, so the clock hops while calls wait, until none has gone for a minute.
_HOP_MS = 1000
_MINUTE_MS = 60_000

_Step = tuple[int, str, str]  # partition, lane and entry


class _Outlook(NamedTuple):
    next_timer: float
    backlog: bool
    steps: set[_Step]
    awaiting_permits: set[_Step]


class Clock:
    """The time of one in-memory Redis. It runs as usual, and can be moved forward."""

    def __init__(self, time: MovableTime, stages: Stages) -> None:
        self._time = time
        self._stages = stages
        assert stages.at_work is not None
        self._services, self._beat = stages.at_work
        self._lanes = [lane for each in stages.broker.hand_offs.values() for lane in each.lanes]
        self._left_running: set[_Step] = set()
        self._advancing = asyncio.Lock()

    def now(self) -> datetime:
        """In UTC."""
        return datetime.fromtimestamp(self._time.now() / 1000, UTC)

    def advance(self, time: float | timedelta | datetime, *, timeout: float = 30) -> None:
        """Moves on by seconds or a `timedelta`, or to a `datetime`, and returns once all that fell due has happened.

        Raises `TimeoutError` if that takes more than `timeout` real seconds.
        """
        loop_thread = self._loop_thread()
        if threading.current_thread() is loop_thread.thread:
            raise StateError("advance would block the worker's own event loop; await clock.aadvance(...) here")
        loop_thread.run(self._advance(time, timeout))

    async def aadvance(self, time: float | timedelta | datetime, *, timeout: float = 30) -> None:
        """`advance`, for async code."""
        await asyncio.wrap_future(self._loop_thread().start(self._advance(time, timeout)))

    def _loop_thread(self) -> LoopThread:
        if self._stages.at_work is None:
            raise StateError("this clock's in-memory Redis has been stopped")
        return self._stages.broker.running()[0]

    async def _advance(self, time: float | timedelta | datetime, timeout: float) -> None:
        check_number("timeout", timeout)
        async with self._advancing:
            # Stopped, so that each timer is met on time, however long the worker takes.
            with self._time.stopped():
                target = self._time.now() + _distance_ms(time, self.now())
                try:
                    await asyncio.wait_for(self._travel(target), timeout)
                except TimeoutError:
                    lanes = sorted({lane for _, lane, _ in self._held() - self._left_running})
                    raise TimeoutError(
                        f"after {timeout:g} real seconds the clock is {(target - self._time.now()) / 1000:g} s short, "
                        f"and waits for {', '.join(lanes) or 'timers'}; raise timeout=, or advance by less"
                    ) from None

    async def _travel(self, target: int) -> None:
        outlook = await self._settle(patience=_LOOKS_AT_EARLIER_STEPS)
        line_moved_at = self._time.now()
        while (now := self._time.now()) < target:
            line = outlook.awaiting_permits
            hop = now + _HOP_MS if line and now - line_moved_at < _MINUTE_MS else target
            self._time.jump_to(int(min(target, hop, outlook.next_timer)))
            await self._beat()  # or the worker would count as dead
            outlook = await self._settle(patience=math.inf)
            if outlook.awaiting_permits != line:
                line_moved_at = self._time.now()

    async def _settle(self, *, patience: float) -> _Outlook:
        """Waits until only time could move anything. Steps that outlast `patience` looks are left running."""
        last, looks = None, 0
        while True:
            outlook = await self._look()
            looks = looks + 1 if outlook == last else 0
            if looks >= patience:
                self._left_running |= outlook.steps
            if not outlook.backlog and outlook.steps <= self._left_running and outlook.next_timer > self._time.now():
                return outlook
            last = outlook
            await asyncio.sleep(_PAUSE)

    async def _look(self) -> _Outlook:
        scheduler, models = self._services.scheduler, list(self._services.all_permits.values())
        # A step is held for a while after its entry has gone, as when it calls hooks.
        steps, next_timer, backlog = self._held(), math.inf, False
        await asyncio.gather(*map(scheduler.tick, scheduler.partitions), *(each.trade() for each in models))
        waiting = {run for each in models for run in each.waiting_runs}
        idle: set[_Step] = set()
        for partition in scheduler.partitions:
            due, queued, entries = await scheduler.lanes.outstanding(partition, self._lanes)
            next_timer, backlog = min(next_timer, due or math.inf), backlog or queued
            for lane, id, run in entries:
                (idle if run in waiting and lane.startswith(f"{Stage.MODEL}:") else steps).add((partition, lane, id))
        return _Outlook(next_timer, backlog, (steps | self._held()) - idle, idle)

    def _held(self) -> set[_Step]:
        return {step for each in self._services.scheduler.prefetchers.values() for step in each.held}


def _distance_ms(time: object, now: datetime) -> int:
    if isinstance(time, datetime):
        if time.utcoffset() is None:
            raise ValueError(f"the clock needs a datetime with a time zone, such as tzinfo=UTC, not {time}")
        time -= now
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"the clock advances by seconds or a timedelta, or to a datetime, not {time!r:.80}")
    if not 0 <= seconds <= MAX_WAIT_SECONDS:
        raise ValueError(f"the clock moves only forward, and by ten years at most, not by {seconds:g} seconds")
    return round(seconds * 1000)
