"""Starts the rig's programs as users start them, each with a log, and ends only those."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.support.fleet import ROOT
from tests.support.waiting import until

Process = subprocess.Popen[bytes]


class Processes:
    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        self._folder = folder
        # The developer's own Redis, Slack and proxies stay out of reach.
        theirs = ("REDIS_URL", "INTERLOCK_", "SLACK_", "HTTP_PROXY", "HTTPS_PROXY")
        self._env = {name: value for name, value in os.environ.items() if not name.upper().startswith(theirs)}
        self._env |= env | {"CHAOS_FOLDER": str(folder)}
        self._started: list[Process] = []

    async def start(self, role: str, *arguments: str, **env: str) -> Process:
        """Runs `python -m` with the arguments, and waits until it says that the role is ready."""
        log, command = self._folder / f"{role}-{len(self._started)}.log", [sys.executable, "-m", *arguments]
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=ROOT, env=self._env | env, stdout=output, stderr=output)  # noqa: ASYNC220
        self._started.append(process)
        await asyncio.to_thread(until, lambda: f"{role} ready" in log.read_text() or process.poll() is not None, 60)
        if process.poll() is not None:
            raise RuntimeError(f"a {role} did not start: {log.read_text()}")
        return process

    def close(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()
