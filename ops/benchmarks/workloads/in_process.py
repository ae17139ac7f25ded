"""One gated run at a time inside the caller's process: `agent.run` and `agent.resume`, with no Redis."""

import asyncio
import os
import time
from dataclasses import replace

from .. import script
from ..checks import Done
from ..driver import Driver, approve_for
from ..errors import expect
from ..rig import Figures, Rig
from ..systems import INTERLOCK, SYSTEMS
from . import Workload


async def run_and_resume(driver: Driver, seconds: float) -> list[Done]:
    os.environ["BENCH_TURNS"] = "1"
    from ..systems.interlock_agent import agent

    def once(job: int) -> Done:
        paused = agent.run(script.gated_prompt(job)).interrupt
        assert paused is not None
        answer = agent.resume(True, scope=paused.scope).final_output
        expect(f"answer of job {job}", answer, script.answer(job, 1, script.release_note(job, "billing")))
        return Done(job, model_calls=2, tool_calls=1, ended_at=time.monotonic())

    def repeat() -> list[Done]:
        deadline, runs = time.monotonic() + seconds, [once(next(driver.jobs))]
        while time.monotonic() < deadline:
            runs.append(once(next(driver.jobs)))
        return runs

    return await asyncio.to_thread(repeat)


def measure(rig: Rig) -> Figures:
    rig.start_drivers(replace(rig.shape, drivers=1, in_flight=1, pinned=False))
    task = run_and_resume if rig.system is INTERLOCK else approve_for
    rig.drive(task, 0.5)
    with rig.metered() as figures:
        rig.drive(task, rig.options.seconds)
    return {"ms": 1000 / figures["runs_per_s"]}


WORKLOAD = Workload(measure, columns={"ms": "ms a run"}, ratios=("ms",), peers=(SYSTEMS["langgraph-memory"],))
