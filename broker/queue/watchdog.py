"""Watches the worker's event loop from a thread, and keeps the worker's leases while users' code blocks the loop.

It is frozen with its process, so a frozen worker still loses its leases.
"""

import asyncio
import logging
import math
import multiprocessing
import os
import sys
import threading
import time
from contextlib import suppress

from interlock.broker.queue.culprits import Culprits
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.transport.loop_thread import LoopThread, client_loop
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import limits

log = logging.getLogger("interlock.worker")

_LOOKS_PER_LEASE = 8
_LONGEST_PAUSE = 1.0
# A renewal takes about this many turns of the loop, so a loop whose every turn is slow is stalled too.
_TURNS = 8
_WARN_EVERY = 60.0


class Watchdog:
    def __init__(self, loop_thread: LoopThread, scheduler: Scheduler) -> None:
        self.stalled_for = 0.0
        self._loop_thread = loop_thread
        self._scheduler = scheduler
        self._culprits = Culprits(loop_thread)
        self._pause = min(_LONGEST_PAUSE, scheduler.lease / _LOOKS_PER_LEASE)
        self._turned = True
        self._runner: ScriptRunner | None = None
        self._warned_at: dict[str, float] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="interlock-watchdog", daemon=True)
        self._thread.start()

    @property
    def failure(self) -> str | None:
        """Why this worker can no longer do its steps."""
        if (not self._loop_thread.thread.is_alive() or self._scheduler.broken) and not self._stopping.is_set():
            return "the worker's event loop has ended, or something cancelled its tasks"
        if self.stalled_for >= limits.TOOL_TIMEOUT:
            who, where = self._culprits.current()
            return f"{who} has blocked the event loop for {limits.TOOL_TIMEOUT:g} s at {where}"
        return None

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        if self._runner is not None:
            client_loop().run(self._runner.close())

    def _watch(self) -> None:
        reported = None
        while not self._stopping.wait(self._pause):
            # Counted in looks and not by the clock, which also runs while the process is frozen.
            self.stalled_for = 0.0 if self._turned else self.stalled_for + self._pause
            failure = self.failure
            if failure is not None:
                if reported is None:
                    _give_up(failure)
            elif self.stalled_for:
                self._stand_in()
            else:
                self._turned = False
                self._loop_thread.start(self._turn())
            reported = failure

    async def _turn(self) -> None:
        for _ in range(_TURNS):
            await asyncio.sleep(0)
        self._turned = True

    def _stand_in(self) -> None:
        if self.stalled_for >= self._scheduler.lease / _LOOKS_PER_LEASE:
            self._runner = self._runner or ScriptRunner(self._scheduler.runner.address)
            client_loop().start(self._renew(self._runner))
        if self.stalled_for >= 2 * self._pause:
            self._warn(*self._culprits.current())

    async def _renew(self, runner: ScriptRunner) -> None:
        """Redis's troubles are left for the worker's own runner to report."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._scheduler.lease):
                await asyncio.gather(*self._scheduler.renewals_over(runner), return_exceptions=True)

    def _warn(self, who: str, where: str) -> None:
        if time.monotonic() - self._warned_at.get(where, -math.inf) >= _WARN_EVERY:
            self._warned_at[where] = time.monotonic()
            log.warning(
                "%s is blocking the event loop, and all of this worker's steps wait for it; declare it with plain "
                "`def`, or make the call with `await asyncio.to_thread(...)`. It is at %s",
                who,
                where,
            )


def _give_up(failure: str) -> None:
    log.error("%s; its steps pass to other workers", failure)
    # Dramatiq's command never asks how a broker is, and notices only a worker process that exits.
    if "dramatiq.cli" in sys.modules and multiprocessing.parent_process() is not None:
        os._exit(1)
