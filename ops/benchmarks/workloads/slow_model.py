"""How many slow model calls one worker process holds at once, and in how much memory."""

import asyncio
import time
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from .. import script
from ..checks import Done
from ..driver import Driver
from ..errors import expect
from ..rig import Figures, Rig
from . import Workload

if TYPE_CHECKING:
    from ..systems.interlock_client import InterlockSession


async def submit_all(driver: Driver, runs: int, model_seconds: float) -> list[Done]:
    session = cast("InterlockSession", driver.session)
    await asyncio.gather(*(session.submit(job, script.slow_prompt(job, model_seconds)) for job in range(runs)))
    return []


async def await_all(driver: Driver, runs: int, model_seconds: float) -> list[Done]:
    session = cast("InterlockSession", driver.session)

    async def finish(job: int) -> Done:
        wanted = script.answer(job, 0, script.slow_prompt(job, model_seconds))
        expect(f"answer of job {job}", await session.answer(job), wanted)
        return Done(job, model_calls=1, tool_calls=0, ended_at=time.monotonic())

    return await asyncio.gather(*map(finish, range(runs)))


def measure(rig: Rig) -> Figures:
    options = rig.options
    rig.start_drivers(replace(rig.shape, drivers=1, workers=1, concurrency=options.concurrency or options.runs))
    # The runs wait in Redis before the worker starts, so the driver's pace does not cap the peak.
    rig.drive(submit_all, options.runs, options.model_seconds)
    rig.start_workers()
    with rig.profiled():
        runs = rig.drive(await_all, options.runs, options.model_seconds)
    thinkers = [tally for tally in rig.tallies() if tally.model_calls]
    expect("processes that called the model", len(thinkers), 1)
    return {
        "runs": len(runs),
        "peak_in_flight": thinkers[0].peak_slow_calls,
        "seconds": max(run.ended_at for run in runs) - thinkers[0].first_slow_call_at,
        "worker_rss_mb": rig.processes.peak_memory_bytes("worker") / 1e6,
    }


WORKLOAD = Workload(
    measure,
    columns={
        "runs": "runs",
        "peak_in_flight": "peak calls in flight",
        "seconds": "seconds",
        "worker_rss_mb": "worker peak RSS, MB",
    },
    interlock_only=True,
)
