"""The time from a decision to the start of its tool, with nothing else going on."""

import math
from dataclasses import replace

from ..checks import Done, decision_delays
from ..driver import Driver
from ..rig import Figures, Rig
from . import Workload

IDLE_SECONDS = 0.02


async def approve_when_idle(driver: Driver, seconds: float) -> list[Done]:
    return await driver.repeat(lambda: driver.approve_one(IDLE_SECONDS), seconds)


def measure(rig: Rig) -> Figures:
    rig.start(replace(rig.shape, drivers=1, in_flight=1))
    with rig.metered() as figures:
        runs = rig.drive(approve_when_idle, rig.options.seconds)
    delays = sorted(decision_delays(runs, rig.tallies()))
    return figures | {f"p{rank}_ms": 1000 * delays[math.ceil(len(delays) * rank / 100) - 1] for rank in (50, 99)}


WORKLOAD = Workload(measure, columns={"p50_ms": "p50 ms", "p99_ms": "p99 ms", "runs": "samples"}, ratios=("p50_ms",))
