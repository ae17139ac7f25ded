"""Gated runs with a tenant each, against as many runs of one tenant."""

import asyncio
import statistics
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from ..checks import Done
from ..driver import Driver
from ..rig import Figures, Rig
from . import Workload

if TYPE_CHECKING:
    from ..systems.interlock_client import InterlockSession


async def place(driver: Driver, tenants: int) -> list[Done]:
    client = cast("InterlockSession", driver.session).client
    await asyncio.gather(*(client.tenants.reset(f"tenant-{number}") for number in range(tenants)))
    return []


async def approve_batch(driver: Driver, runs: int, tenants: int) -> list[Done]:
    jobs = [next(driver.jobs) for _ in range(runs)]
    for job in jobs:
        cast("InterlockSession", driver.session).assign(job, f"tenant-{job % tenants}")
    return await asyncio.gather(*(driver.approve_one(job=job) for job in jobs))


def measure(rig: Rig) -> Figures:
    tenants = rig.options.tenants
    rig.start(replace(rig.shape, drivers=1))
    rig.drive(place, tenants)
    batches: dict[str, list[Figures]] = {"one": [], "many": []}
    for side in ("one", "many", "many", "one"):
        with rig.metered() as batch:
            rig.drive(approve_batch, tenants, tenants if side == "many" else 1)
        batches[side].append(batch)
    figures = {"other_cores": max(batch["other_cores"] for side in batches.values() for batch in side)}
    for side, measured in batches.items():
        figures[f"{side}_runs_per_s"] = statistics.harmonic_mean([batch["runs_per_s"] for batch in measured])
        figures[f"{side}_cpu_ms"] = statistics.mean(batch["cpu_ms"] for batch in measured)
    return figures | {"ratio": figures["many_runs_per_s"] / figures["one_runs_per_s"]}


WORKLOAD = Workload(
    measure,
    columns={
        "one_runs_per_s": "runs/s, one",
        "many_runs_per_s": "runs/s, many",
        "ratio": "many / one",
        "one_cpu_ms": "CPU ms, one",
        "many_cpu_ms": "CPU ms, many",
    },
    interlock_only=True,
)
