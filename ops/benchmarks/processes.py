"""The processes of one trial: starting, watching, stopping, and what they cost."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from .errors import BenchError

Role = Literal["driver", "worker", "server", "serve", "model"]
ROLES: tuple[Role, ...] = ("driver", "worker", "server", "serve", "model")


class Child(NamedTuple):
    role: Role
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def family(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]


class Processes:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder = folder
        self.environment = environment
        self.children: list[Child] = []

    def start(self, role: Role, command: Sequence[object], **popen: Any) -> None:
        name = f"{role}-{len(self.of(role)) + 1}"
        log = self.folder / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **popen,
            )
        self.children.append(Child(role, name, process, log))

    def of(self, role: Role) -> list[Child]:
        return [child for child in self.children if child.role == role]

    def wait_until(self, what: str, ready: Callable[[], bool], seconds: float = 60) -> None:
        """Poll `ready`, which should block briefly. Gives up at once if a process has died."""
        deadline = time.monotonic() + seconds
        while not ready():
            if dead := [child.name for child in self.children if child.process.poll() is not None]:
                raise BenchError(f"{', '.join(dead)} exited while waiting for {what}")
            if time.monotonic() > deadline:
                raise BenchError(f"gave up after {seconds:.0f} s of waiting for {what}")

    def log_tails(self) -> str:
        tails = {child.name: child.log.read_text(errors="replace").splitlines()[-25:] for child in self.children}
        return "\n".join(f"{name} | {line}" for name, lines in reversed(tails.items()) for line in lines)

    def cpu_seconds(self) -> dict[Role, float]:
        """User and system time by role, with that of descendants, living or reaped."""
        seconds: dict[Role, float] = dict.fromkeys(ROLES, 0.0)
        for child in self.children:
            for process in child.family():
                with suppress(psutil.NoSuchProcess):
                    used = process.cpu_times()
                    seconds[child.role] += used.user + used.system + used.children_user + used.children_system
        return seconds

    def peak_memory_bytes(self, role: Role) -> int:
        """The kernel's high-water mark of resident memory, summed over the role's processes."""
        kilobytes = 0
        for child in self.of(role):
            for process in child.family():
                status = Path(f"/proc/{process.pid}/status").read_text()
                kilobytes += int(status.partition("VmHWM:")[2].split()[0])
        return kilobytes * 1024

    def stop(self) -> None:
        """The data is thrown away, so only a server, which may own shared memory, gets to tidy up."""
        for child in reversed(self.children):
            if child.role == "server":
                child.process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(child.process.pid, signal.SIGKILL)
            child.process.wait()
