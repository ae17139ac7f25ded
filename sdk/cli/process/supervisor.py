"""Several worker processes, kept alive by this one.

Each runs this module with the arguments SOCKET SETTINGS. Over the socket it reports once, READY or why it could not
start. When the supervisor's end closes, it drains.
"""

import logging
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import msgspec

from interlock.cli.process.lifetime import Shutdown, run_then_exit
from interlock.cli.process.serving import WorkerSettings, serve
from interlock.schemas.codec import dumps
from interlock.schemas.errors import InterlockError

log = logging.getLogger("interlock.supervisor")

READY = b"ready"
REPORT_BYTES = 4096

_POLL = 0.1
_FIRST_DELAY = 0.5
_LONGEST_DELAY = 30.0
_HEALTHY_AFTER = 60.0
_EXIT_GRACE = 10.0


class _Slot:
    """A place for one worker process, and the back-off of those that died in it."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._has_served = False
        self._delay = _FIRST_DELAY
        self._spawn()

    def _spawn(self) -> None:
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        with theirs:
            # -P: a file in the current folder must not shadow a module that Interlock itself imports.
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), dumps(self._settings)]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
        self._started_at = time.monotonic()
        self._restart_at: float | None = None
        self._report = b""

    def tend(self) -> None:
        """Restarts a process that died. Raises if the slot's first one never came to serve."""
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._spawn()
            return
        status = self.process.poll()
        with suppress(BlockingIOError):
            self._report += self._line.recv(REPORT_BYTES)
        self._has_served |= self._report.startswith(READY)
        if status is None:
            return
        self.release()
        cause = self._report.removeprefix(READY).decode(errors="replace")
        if not self._has_served:
            raise InterlockError(cause or f"a worker process ended while starting ({_ending(status)})")
        if now - self._started_at > _HEALTHY_AFTER:
            self._delay = _FIRST_DELAY
        log.warning(
            "process %d ended (%s); restarting in %g s", self.process.pid, cause or _ending(status), self._delay
        )
        self._restart_at = now + self._delay
        self._delay = min(self._delay * 2, _LONGEST_DELAY)

    def release(self) -> None:
        """Tells the process to drain. The kernel does the same if the supervisor dies."""
        self._line.close()


def supervise(settings: WorkerSettings, processes: int) -> None:
    slots: list[_Slot] = []

    def kill_all() -> None:
        for slot in slots:
            slot.process.kill()

    shutdown = Shutdown(on_abort=kill_all)
    try:
        slots.extend(_Slot(settings) for _ in range(processes))
        while not shutdown.wait(_POLL):
            for slot in slots:
                slot.tend()
    finally:
        for slot in slots:
            slot.release()
        deadline = time.monotonic() + settings.pace.drain_timeout + _EXIT_GRACE
        for slot in slots:
            with suppress(subprocess.TimeoutExpired):
                slot.process.wait(max(0, deadline - time.monotonic()))
        kill_all()


def _ending(status: int) -> str:
    return f"status {status}" if status >= 0 else str(signal.strsignal(-status))


def _work() -> None:
    # Process managers signal the whole group, so a signal here may follow the supervisor's word. Only it aborts.
    shutdown = Shutdown(abortable=False)
    supervisor = socket.socket(fileno=int(sys.argv[1]))
    supervisor.set_inheritable(False)
    settings = msgspec.json.decode(sys.argv[2], type=WorkerSettings)
    settings.logs.start()

    def drain_when_let_go() -> None:
        with suppress(OSError):
            supervisor.recv(1)
        shutdown.request()

    def report(message: bytes) -> None:
        with suppress(OSError):
            supervisor.sendall(message[:REPORT_BYTES])

    threading.Thread(target=drain_when_let_go, name="supervisor-watch", daemon=True).start()
    try:
        serve(settings.load(), settings, shutdown, on_ready=lambda: report(READY))
    except InterlockError as error:
        report(str(error).encode(errors="backslashreplace"))


if __name__ == "__main__":
    run_then_exit(_work)
