"""Telling the work that is under way in this worker that its run has ended, as by a cancellation."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.stores.runs import RunStore
from interlock.models.ticks import at_tick
from interlock.schemas.errors import InterlockError

# The news can overtake the step that it concerns.
_REMEMBERED = 4096


class RunEnded(Exception):
    pass


class EndedRuns:
    def __init__(self, scheduler: Scheduler, runs: RunStore) -> None:
        self._scheduler = scheduler
        self._runs = runs
        self._watchers: dict[str, list[Callable[[], None]]] = {}
        self._recent: OrderedDict[str, None] = OrderedDict()
        scheduler.listener.add("ended", self._on_notice)

    def watch(self, run_id: str, tell: Callable[[], None]) -> None:
        self._watchers.setdefault(run_id, []).append(tell)
        if run_id in self._recent:  # it may have been retried since
            self._scheduler.spawn(self._look_up(run_id))

    def unwatch(self, run_id: str, tell: Callable[[], None]) -> None:
        if tell in (watchers := self._watchers.get(run_id, [])):
            watchers.remove(tell)
            if not watchers:
                del self._watchers[run_id]

    def timeout(self, run_id: str, seconds: float) -> "_Timeout":
        """`asyncio.timeout` to the next tick, which also cuts its block short, with `RunEnded`, when the run ends."""
        return _Timeout(self, run_id, seconds)

    def _on_notice(self, run_id: bytes) -> None:
        if run_id:
            self._recent[run_id.decode()] = None
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
            self._ended(run_id.decode())
            return
        # The subscription was down, and notices may have been missed.
        self._recent.clear()
        for watched in self._watchers:
            self._scheduler.spawn(self._look_up(watched))

    async def _look_up(self, run_id: str) -> None:
        with suppress(InterlockError):
            if (head := await self._runs.load(run_id)) is None or head.run.ended:
                self._ended(run_id)

    def _ended(self, run_id: str) -> None:
        for tell in self._watchers.pop(run_id, ()):
            tell()


class _Timeout:
    __slots__ = ("_ended", "_limit", "_run_id", "_runs", "_seconds", "_tick")

    def __init__(self, runs: EndedRuns, run_id: str, seconds: float) -> None:
        self._runs, self._run_id, self._seconds = runs, run_id, seconds
        self._limit, self._ended = asyncio.timeout(None), False

    async def __aenter__(self) -> None:
        await self._limit.__aenter__()
        self._tick = at_tick(self._expire, after=self._seconds)
        self._runs.watch(self._run_id, self._end)

    async def __aexit__(self, *failure: Any) -> None:
        self._tick.cancel(self._expire)
        self._runs.unwatch(self._run_id, self._end)
        try:
            await self._limit.__aexit__(*failure)
        except TimeoutError:
            if self._ended:
                raise RunEnded from None
            raise

    def _end(self) -> None:
        self._ended = True
        self._expire()

    def _expire(self) -> None:
        if not self._limit.expired():
            self._limit.reschedule(0)
