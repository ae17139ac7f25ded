"""The worker processes."""

import asyncio

from ops.chaos_rig.processes import Process, Processes

APP = "ops.chaos_rig.app:app"
COUNT = 2


class Workers:
    def __init__(self, processes: Processes, lease: float) -> None:
        self.serving: list[Process] = []
        self.version = 1
        self.none_frozen = asyncio.Event()
        self.none_frozen.set()
        self._processes = processes
        self._lease = lease

    async def add(self) -> None:
        command = ("interlock.cli", "worker", APP, f"--lease={self._lease}")
        self.serving.append(await self._processes.start("worker", *command, CHAOS_VERSION=str(self.version)))

    async def fill(self) -> None:
        if died := [worker.pid for worker in self.serving if worker.poll() is not None]:
            raise RuntimeError(f"workers {died} ended by themselves")
        await asyncio.gather(*(self.add() for _ in range(COUNT - len(self.serving))))

    async def retire(self, worker: Process) -> None:
        self.serving.remove(worker)
        worker.terminate()
        if code := await asyncio.to_thread(worker.wait, 60):
            raise RuntimeError(f"a worker ended with {code} after SIGTERM")
