"""What a run that waits for approval takes in each system's store."""

import asyncio
import math
import time

from .. import script
from ..checks import Done
from ..driver import Driver
from ..errors import expect
from ..rig import Figures, Rig
from . import Workload


async def park(driver: Driver, runs: int) -> list[Done]:
    """Take `runs` runs as far as their approval, and leave them there."""
    left = iter(range(runs))

    async def pause(job: int) -> Done:
        arguments = await driver.session.run_to_pause(job, script.gated_prompt(job))
        expect(f"pending arguments of job {job}", arguments, script.release_arguments(job))
        return Done(job, model_calls=1, tool_calls=0, ended_at=time.monotonic(), answered=False)

    async def lane() -> list[Done]:
        return [await pause(next(driver.jobs)) for _ in left]

    return [run for runs in await asyncio.gather(*(lane() for _ in range(driver.shape.in_flight))) for run in runs]


def measure(rig: Rig) -> Figures:
    if not rig.server:
        return {}
    rig.start(rig.shape)
    before = rig.server.stored_bytes()
    runs = rig.drive(park, math.ceil(rig.options.runs / rig.shape.drivers))
    return {"runs": len(runs), "stored_bytes": (rig.server.stored_bytes() - before) / len(runs)}


WORKLOAD = Workload(
    measure, columns={"runs": "runs", "stored_bytes": "bytes a paused run"}, ratios=("stored_bytes",), runs=500
)
