"""The worker processes, started as users start them."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.fleet import ROOT
from tests.support.waiting import until

COUNT = 2
Process = subprocess.Popen[bytes]


class Workers:
    def __init__(self, folder: Path, lease: float, env: dict[str, str]) -> None:
        self.serving: list[Process] = []
        self.version = 1
        self.none_frozen = asyncio.Event()
        self.none_frozen.set()
        self._folder = folder
        self._lease = lease
        # The developer's own Redis, Slack and proxies stay out of reach.
        theirs = ("REDIS_URL", "INTERLOCK_", "SLACK_", "HTTP_PROXY", "HTTPS_PROXY")
        self._env = {name: value for name, value in os.environ.items() if not name.upper().startswith(theirs)} | env
        self._started: list[Process] = []

    async def add(self) -> None:
        log = self._folder / f"worker-{len(self._started)}.log"
        command = [sys.executable, "-m", "interlock.cli", "worker", "ops.chaos_rig.app:app", f"--lease={self._lease}"]
        env = self._env | {"CHAOS_FOLDER": str(self._folder), "CHAOS_VERSION": str(self.version)}
        with log.open("w") as output:
            worker = subprocess.Popen(command, cwd=ROOT, env=env, stdout=output, stderr=output)  # noqa: ASYNC220
        self._started.append(worker)
        await asyncio.to_thread(until, lambda: "worker ready" in log.read_text() or worker.poll() is not None, 60)
        if worker.poll() is not None:
            raise RuntimeError(f"a worker did not start: {log.read_text()}")
        self.serving.append(worker)

    async def fill(self) -> None:
        if died := [worker.pid for worker in self.serving if worker.poll() is not None]:
            raise RuntimeError(f"workers {died} ended by themselves")
        await asyncio.gather(*(self.add() for _ in range(COUNT - len(self.serving))))

    async def retire(self, worker: Process) -> None:
        self.serving.remove(worker)
        worker.terminate()
        if code := await asyncio.to_thread(worker.wait, 60):
            raise RuntimeError(f"a worker ended with {code} after SIGTERM")

    def close(self) -> None:
        for worker in self._started:
            worker.kill()
            worker.wait()
