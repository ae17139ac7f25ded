"""Many gated runs with a cold store: what stays in Redis, what the moving costs, and whether it all reads back."""

import asyncio
import random
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import redis

from interlock import Client, Scope, verify_audit

from .. import script
from ..checks import Done
from ..driver import Driver
from ..errors import expect
from ..rig import Figures, Rig, run_trial
from . import Workload

if TYPE_CHECKING:
    from ..systems.interlock_client import InterlockSession

TENANTS, USERS = 100, 10_000
PARTS = 20
FILLING = 5000  # a part's first runs only fill the pipe, so that as many move during the others as end
SAMPLE = 300


async def approve_as_users(driver: Driver, runs: int) -> list[Done]:
    session, left = cast("InterlockSession", driver.session), iter(range(runs))

    async def approve() -> Done:
        job, user = next(driver.jobs), random.randrange(USERS)
        session.scopes[job], session.keys[job] = Scope(f"tenant-{user % TENANTS}", f"user-{user}"), f"job-{job}"
        return await driver.approve_one(job=job)

    async def lane() -> list[Done]:
        return [await approve() for _ in left]

    return [run for runs in await asyncio.gather(*(lane() for _ in range(driver.shape.in_flight))) for run in runs]


def rate(rig: Rig, runs: int) -> float:
    assert rig.server is not None
    rig.drive(approve_as_users, filling := min(FILLING, runs // 2))
    with rig.metered() as figures:
        rig.drive(approve_as_users, runs - filling)
    rig.check_and_forget()
    with redis.Redis.from_url(rig.server.url) as store:  # or the other side would pay for it
        rig.processes.wait_until("a compaction", lambda: not store.info("persistence")["aof_rewrite_in_progress"], 300)
    return figures["runs_per_s"]


def until_all_have_moved(rig: Rig, store: redis.Redis) -> None:
    rig.processes.wait_until("the runs to move", lambda: not store.exists("interlock:{0}:ended:bench"), 120)


def read_back(url: str, began: float) -> Figures:
    """Each run is read by a new client, which has nothing cached."""
    seconds, ended = [], time.time()
    with Client(url) as lister:
        for _ in range(SAMPLE):
            moment = f"run_0_{round(1000 * random.uniform(began, ended)):011x}{'0' * 14}"
            (summary,) = lister.runs(after=moment, limit=1) or lister.runs(limit=1)
            with Client(url) as client:
                client.pending(limit=1)  # connects
                started = time.monotonic()
                result = client.get(summary.run_id)
                seconds.append(time.monotonic() - started)
                asked = client.history(result.run_id)[-1].messages[1].tool_calls[0].arguments
                expect(
                    "a cold answer", result.final_output, script.answer(asked["job"], 1, script.release_note(**asked))
                )
                expect("problems in a cold audit", verify_audit(client.audit(result.run_id)), [])
        started = time.monotonic()
        expect("runs on a page", len(lister.runs(tenant="tenant-7", limit=50)) > 0, True)
    return {
        "get_ms": 1000 * statistics.median(seconds),
        "worst_get_ms": 1000 * max(seconds),
        "page_ms": 1000 * (time.monotonic() - started),
    }


def compare(rig: Rig, folder: str, plain: Rig) -> Figures:
    """Both sides get all the runs, in turns. The one with no cold store needs about 7 KB of memory for each."""
    assert rig.server is not None
    rig.processes.environment["INTERLOCK_COLD_STORE"] = folder
    for side in (plain, rig):
        side.start(replace(side.shape, drivers=1))
    began, with_store, without, part_size = time.time(), [], [], rig.options.runs // PARTS
    with redis.Redis.from_url(rig.server.url) as store:
        until_all_have_moved(rig, store)
        before = store.info("memory")["used_memory"]
        for _ in range(PARTS):
            with_store.append(rate(rig, part_size))
            until_all_have_moved(rig, store)
            without.append(rate(plain, part_size))
        # Each decision's receipt expires in ten minutes, however many runs there have been.
        for page in _pages(store):
            store.unlink(*page)
        rig.processes.wait_until("Redis to free them", lambda: not store.info("memory")["lazyfree_pending_objects"])
        time.sleep(2)  # for it to shrink its tables
        left, runs = store.info("memory")["used_memory"] - before, part_size * PARTS
        writes = int(store.hget("interlock:{0}:metrics", "cold writes") or 0)
    stored = sum(each.stat().st_size for each in Path(folder).rglob("*.pack"))
    # All runs over all time, so that a rare, long compaction counts too.
    kept = statistics.harmonic_mean(with_store) / statistics.harmonic_mean(without)
    ratios = [cold / warm for cold, warm in zip(with_store, without, strict=True)]
    figures = {"runs": runs, "bytes_a_run": left / runs, "kept": kept, "median_kept": statistics.median(ratios)}
    figures |= {"kept_at_first": ratios[0], "least_kept": min(ratios), "most_kept": max(ratios)}
    return figures | {"runs_a_write": runs / writes, "stored_a_run": stored / runs} | read_back(rig.server.url, began)


def _pages(store: redis.Redis) -> list[list[bytes]]:
    names = list(store.scan_iter("interlock:{0}:receipt:*", count=10_000))
    return [names[at : at + 1000] for at in range(0, len(names), 1000)]


def measure(rig: Rig) -> Figures:
    with tempfile.TemporaryDirectory(prefix="bench-cold-") as folder:
        return run_trial(partial(compare, rig, folder), rig.system, rig.options, "the side with no cold store")


WORKLOAD = Workload(
    measure,
    columns={
        "runs": "runs",
        "bytes_a_run": "bytes each in Redis",
        "kept": "runs/s, with / without",
        "median_kept": "in the median turn",
        "runs_a_write": "runs a write",
        "get_ms": "cold get, ms",
        "worst_get_ms": "worst",
        "page_ms": "a tenant's page, ms",
    },
    interlock_only=True,
    runs=1_000_000,
)
