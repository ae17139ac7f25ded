"""One worker for tenants that each have their own prompt, tools and MCP credentials: its memory as they come."""

import asyncio
import sys
import time

import psutil

from interlock import AsyncClient, Scope

from ..errors import expect
from ..rig import Figures, Rig
from ..servers import HOST, INTERLOCK, SYSTEMS, free_port, listening
from . import Workload

FIRST, AT_ONCE = 200, 20


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    processes, port = rig.processes, free_port()
    rig.server.start(processes)
    processes.environment |= {"REDIS_URL": rig.server.url, "BENCH_UPSTREAM": f"http://{HOST}:{port}/mcp"}
    listening(processes, port, [sys.executable, "-m", f"{SYSTEMS}.mcp_servers", "accounts", port])
    processes.start("worker", [INTERLOCK, "worker", f"{SYSTEMS}.interlock_tenants:app"])
    worker = psutil.Process(processes.children[-1].process.pid)
    processes.wait_until("the worker", lambda: bool(time.sleep(0.05) or "worker ready" in processes.log_tails()))
    return asyncio.run(_serve_all(rig.server.url, worker, max(rig.options.runs, FIRST)))


async def _serve_all(url: str, worker: psutil.Process, tenants: int) -> Figures:
    turns, idle = asyncio.Semaphore(AT_ONCE), sum(worker.cpu_times()[:2])

    async def serve(name: str) -> None:
        async with turns:
            result = await client.wait(await client.submit("tenants", "go", scope=Scope(name)), timeout=60)
        wanted = f"prompt-{name} own-{name}={name} key-{name}=key-{name}"
        expect(f"the answer for {name}", result.final_output or result.error, wanted)

    async def memory_after(first: int, last: int) -> float:
        await asyncio.gather(*(serve(f"t{number}") for number in range(first, last)))
        return worker.memory_info().rss / 1e6

    async with AsyncClient(url) as client:
        early, late, again = (
            await memory_after(0, FIRST),
            await memory_after(FIRST, tenants),
            await memory_after(0, tenants),
        )
    figures = {
        "tenants": tenants,
        "early_mb": early,
        "late_mb": late,
        "again_mb": again,
        "open_files": worker.num_fds(),
    }
    return figures | {"cpu_ms": 1000 * (sum(worker.cpu_times()[:2]) - idle) / (2 * tenants)}


WORKLOAD = Workload(
    measure,
    columns={
        "tenants": "tenants",
        "early_mb": f"worker after {FIRST}, MB",
        "late_mb": "after all",
        "again_mb": "after all again",
        "open_files": "open files",
        "cpu_ms": "worker CPU ms a run",
    },
    interlock_only=True,
    runs=1000,
)
