"""How much memory one worker needs for many answers that are all being streamed from a model over HTTP."""

import asyncio
import resource
import time
from dataclasses import replace
from typing import Any, cast

from .. import chat, chatting
from ..checks import Done
from ..driver import Driver
from ..errors import expect
from ..rig import Figures, Rig
from . import Workload


async def pause_all(driver: Driver, runs: int) -> list[Done]:
    client = cast("Any", driver.session).client

    async def pause(job: int) -> None:
        await client.wait(await client.submit("chat", str(job)))

    for at in range(0, runs, 200):
        await asyncio.gather(*map(pause, range(at, min(at + 200, runs))))
    return []


async def approve_all(driver: Driver) -> list[Done]:
    client = cast("Any", driver.session).client

    async def finish(request: Any) -> Done:
        expect("a streamed answer", (await client.wait(request.run_id)).final_output, chat.ANSWER)
        return Done(request.arguments["job"], 0, tool_calls=1, ended_at=time.monotonic(), guarded=False)

    requests = await client.pending(limit=None)
    for at in range(0, len(requests), 100):
        await client.decide_many(requests[at : at + 100], True, by="operator", timeout=120)
    return await asyncio.gather(*map(finish, requests))


def measure(rig: Rig) -> Figures:
    runs, (_, most) = rig.options.runs, resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # for the processes that it starts
    chatting.start_model(rig, together=runs)
    rig.start_drivers(replace(rig.shape, drivers=1, workers=1, concurrency=runs))
    rig.start_workers(chatting.APP)
    rig.drive(pause_all, runs)
    rig.drive(approve_all)
    return {"runs": runs, "worker_rss_mb": rig.processes.peak_memory_bytes("worker") / 1e6}


WORKLOAD = Workload(
    measure,
    columns={"runs": "streams at once", "worker_rss_mb": "worker peak RSS, MB"},
    interlock_only=True,
    runs=10_000,
)
