"""One long run at a time: each model turn calls a tool that returns 1 KB."""

import time
from dataclasses import replace

from .. import script
from ..checks import Done
from ..driver import Driver
from ..errors import expect
from ..rig import Figures, Rig
from . import Workload


async def loop_once(driver: Driver, turns: int) -> Done:
    job = next(driver.jobs)
    answer = await driver.session.run_to_end(job, script.loop_prompt(job, turns))
    expect(f"answer of job {job}", answer, script.answer(job, turns, script.page(turns - 1)))
    return Done(job, model_calls=turns + 1, tool_calls=turns, ended_at=time.monotonic())


async def loop_for(driver: Driver, seconds: float) -> list[Done]:
    return await driver.repeat(lambda: loop_once(driver, driver.shape.turns), seconds)


def measure(rig: Rig) -> Figures:
    rig.start(replace(rig.shape, drivers=1, in_flight=1, turns=rig.options.turns))
    before = rig.server.stored_bytes() if rig.server else 0
    with rig.metered() as figures:
        runs = rig.drive(loop_for, rig.options.seconds)
    figures["run_ms"] = 1000 / figures["runs_per_s"]
    figures["turn_ms"] = figures["run_ms"] / rig.options.turns
    if rig.server:
        figures["stored_kb"] = (rig.server.stored_bytes() - before) / len(runs) / 1000
    return figures


WORKLOAD = Workload(
    measure,
    columns={"run_ms": "ms a run", "turn_ms": "ms a turn", "cpu_ms": "CPU ms a run", "stored_kb": "KB a run"},
    ratios=("run_ms",),
)
