"""Gated runs with a tenant each, against as many runs of one tenant."""

import asyncio
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from ..checks import Done
from ..driver import Driver
from ..rig import Figures, Rig
from . import Workload

if TYPE_CHECKING:
    from ..systems.interlock_client import InterlockSession


BATCH = 5000


async def place(driver: Driver, tenants: range) -> list[Done]:
    client = cast("InterlockSession", driver.session).client
    await asyncio.gather(*(client.tenants.reset(f"tenant-{number}") for number in tenants))
    return []


async def approve_batch(driver: Driver, tenants: Sequence[int]) -> list[Done]:
    left = iter(tenants)

    async def approve(tenant: int) -> Done:
        cast("InterlockSession", driver.session).assign(job := next(driver.jobs), f"tenant-{tenant}")
        return await driver.approve_one(job=job)

    async def lane() -> list[Done]:
        return [await approve(tenant) for tenant in left]

    return [run for runs in await asyncio.gather(*(lane() for _ in range(driver.shape.in_flight))) for run in runs]


def measure(rig: Rig) -> Figures:
    rig.start(replace(rig.shape, drivers=1))
    every = range(rig.options.tenants)
    groups = [every[at : at + BATCH] for at in every[::BATCH]]
    for group in groups:
        rig.drive(place, group)
    batches: dict[str, list[Figures]] = {"one": [], "many": []}
    for number, group in enumerate(groups):
        for side in ("one", "many") if number % 2 else ("many", "one"):
            with rig.metered() as batch:
                rig.drive(approve_batch, group if side == "many" else [0] * len(group))
            rig.check_and_forget()
            batches[side].append(batch)
    figures = {"other_cores": max(batch["other_cores"] for side in batches.values() for batch in side)}
    for side, measured in batches.items():
        figures[f"{side}_runs_per_s"] = statistics.harmonic_mean([batch["runs_per_s"] for batch in measured])
        for cost in ("cpu_ms", "driver_cpu_ms", "worker_cpu_ms", "server_cpu_ms"):
            figures[f"{side}_{cost}"] = statistics.mean(batch[cost] for batch in measured)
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
