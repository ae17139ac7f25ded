"""Many gated runs with retention on: memory must stay flat, and Redis must end as empty as it began."""

import asyncio
import re
import time
from dataclasses import replace

import redis

from ..checks import Done
from ..driver import Driver
from ..errors import BenchError
from ..rig import Figures, Rig
from . import Workload

KEEP_SECONDS = 10
PARTS = 10

# What stays however many runs there have been: the directory, counters, and each lane's empty stream.
BOOKKEEPING = re.compile(
    r"interlock:(decisions|\{directory\}:(partitions|tenants|agents|agents-seen|retired|workers|worker-expiries)"
    r"|\{\d+\}:(clocks|metrics|guardrails|settings|(tallies|usage)(:default)?|tokens:\d+|stream:.+"
    r"|spenders:\d+|spending:\d+:default))"
)


async def approve_so_many(driver: Driver, runs: int) -> list[Done]:
    left = iter(range(runs))

    async def lane() -> list[Done]:
        return [await driver.approve_one() for _ in left]

    return [run for runs in await asyncio.gather(*(lane() for _ in range(driver.shape.in_flight))) for run in runs]


def worker_megabytes(rig: Rig) -> float:
    family = [process for worker in rig.processes.of("worker") for process in worker.family()]
    return float(sum(process.memory_info().rss for process in family)) / 1e6


def leftovers(store: redis.Redis) -> tuple[list[str], int]:
    """The stray keys, and the entries in queues. A receipt that will expire is not stray."""
    names = [name.decode() for name in store.scan_iter(count=10_000)]
    receipts = [name for name in names if ":receipt:" in name]
    with store.pipeline(transaction=False) as pipeline:
        for name in receipts:
            pipeline.ttl(name)
        expiring = {name for name, ttl in zip(receipts, pipeline.execute(), strict=True) if ttl != -1}
    stray = [name for name in names if name not in expiring and not BOOKKEEPING.fullmatch(name)]
    return stray, sum(store.xlen(name) for name in names if ":stream:" in name or name.endswith(":decisions"))


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    rig.processes.environment["BENCH_KEEP_SECONDS"] = str(KEEP_SECONDS)
    rig.start(replace(rig.shape, drivers=1))
    memory = []
    figures: Figures = {"runs": 0}
    for part in range(PARTS):
        figures["runs"] += len(rig.drive(approve_so_many, len(range(part, rig.options.runs, PARTS))))
        rig.check_and_forget()
        memory.append(worker_megabytes(rig))
    deadline = time.monotonic() + KEEP_SECONDS + 60
    with redis.Redis.from_url(rig.server.url) as store:
        while any(left := leftovers(store)) and time.monotonic() < deadline:
            time.sleep(1)
    stray, queued = left
    if stray or queued:
        raise BenchError(f"{queued} queue entries and {len(stray)} stray keys remain: {sorted(stray)[:20]}")
    figures |= {f"worker_mb_{part + 1}": megabytes for part, megabytes in enumerate(memory)}
    return figures | {"queued": queued, "stray_keys": len(stray)}


WORKLOAD = Workload(
    measure,
    columns={
        "runs": "runs",
        "worker_mb_2": "worker MB at 20%",
        "worker_mb_5": "at 50%",
        "worker_mb_10": "at the end",
        "queued": "queued",
        "stray_keys": "stray keys",
    },
    interlock_only=True,
)
