"""What a flood of one tenant's slow runs does to another tenant, and how weights divide a saturated worker."""

import asyncio
import time
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from .. import script
from ..checks import Done
from ..driver import Driver
from ..errors import BenchError, expect
from ..rig import Figures, Rig
from . import Workload

if TYPE_CHECKING:
    from ..systems.interlock_client import InterlockSession

CONCURRENCY = 100
TURNS = {"short": 0, "long": 20}  # by flooding tenant
PROBES = 4


async def probe(driver: Driver, model_seconds: float) -> list[Done]:
    """Runs of two model calls. They start at different moments, since a flood's calls end in waves."""
    session = cast("InterlockSession", driver.session)

    async def one(delay: float) -> Done:
        await asyncio.sleep(delay)
        job, started = next(driver.jobs), time.monotonic()
        session.assign(job, "other")
        answer = await session.run_to_end(job, script.slow_loop_prompt(job, 1, model_seconds))
        expect(f"answer of job {job}", answer, script.answer(job, 1, script.page(0)))
        return Done(job, model_calls=2, tool_calls=1, ended_at=time.monotonic(), started_at=started)

    return await asyncio.gather(*(one(model_seconds * number / PROBES) for number in range(PROBES)))


async def flood(driver: Driver, tenant: str, runs: int, model_seconds: float) -> list[Done]:
    session, turns = cast("InterlockSession", driver.session), TURNS[tenant]
    jobs = [next(driver.jobs) for _ in range(runs)]
    for job in jobs:
        session.assign(job, tenant)
    await asyncio.gather(*(session.submit(job, script.slow_loop_prompt(job, turns, model_seconds)) for job in jobs))
    return [Done(job, model_calls=turns + 1, tool_calls=turns, ended_at=0, unfinished=True) for job in jobs]


async def pause(driver: Driver, tenant: str) -> list[Done]:
    await cast("InterlockSession", driver.session).client.tenants.pause(tenant)
    return []


async def compete(driver: Driver) -> list[Done]:
    tenants = cast("InterlockSession", driver.session).client.tenants
    await tenants.set("long", weight=3)
    await asyncio.gather(*map(tenants.unpause, TURNS))
    return []


def watch(rig: Rig, seconds: float) -> tuple[float, Counter[int]]:
    """Over the next `seconds`: the mean number of model calls in flight, and the calls that ended, by job."""

    def read() -> tuple[float, float, Counter[int]]:
        tallies, now = rig.tallies(), time.monotonic()
        calls: Counter[int] = sum((each.model_calls for each in tallies), Counter())
        return now, sum(each.slow_seconds(now) for each in tallies), calls

    started, busy_before, calls_before = read()
    time.sleep(seconds)
    ended, busy, calls = read()
    return (busy - busy_before) / (ended - started), calls - calls_before


def measure(rig: Rig) -> Figures:
    call, capacity = rig.options.model_seconds, rig.options.concurrency or CONCURRENCY
    rig.start(replace(rig.shape, drivers=1, in_flight=8, workers=1, concurrency=capacity, turns=TURNS["long"]))
    figures = {"idle_seconds": min(run.ended_at - run.started_at for run in rig.drive(probe, call))}
    floods = {}
    for tenant in TURNS:
        floods[tenant] = rig.drive(flood, tenant, rig.options.flood, call)
        slowest = max(run.ended_at - run.started_at for run in rig.drive(probe, call))
        figures[f"{tenant}_slowdown"] = slowest / figures["idle_seconds"]
        figures[f"{tenant}_share"] = watch(rig, 3 * call)[0] / capacity
        rig.drive(pause, tenant)
    rig.drive(compete)
    time.sleep(1.5 * call)  # for the calls that were admitted before the weights held
    _, calls = watch(rig, 5 * call)
    served = {tenant: sum(calls[run.job] for run in runs) for tenant, runs in floods.items()}
    ended = {job for tally in rig.tallies() for job in tally.outputs_checked}
    if any(sum(run.job not in ended for run in runs) <= capacity for runs in floods.values()):
        raise BenchError("a flood ran dry before the trial ended: raise --flood or lower --concurrency")
    if not served["short"]:
        raise BenchError("the tenant with weight 1 got no service")
    return figures | {"service_ratio": served["long"] / served["short"]}


WORKLOAD = Workload(
    measure,
    columns={
        "idle_seconds": "idle run, s",
        "short_slowdown": "slowdown, short flood",
        "long_slowdown": "slowdown, long flood",
        "short_share": "share alone, short",
        "long_share": "share alone, long",
        "service_ratio": "3:1 service",
    },
    interlock_only=True,
)
