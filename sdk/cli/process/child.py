"""A supervised worker process: `python -m interlock.cli.process.child SOCKET SETTINGS`.

Over the socket it reports once, READY or why it could not start. When the supervisor's end closes, it drains.
"""

import socket
import sys
import threading
from contextlib import suppress

import msgspec

from interlock.cli.process.lifetime import Shutdown, run_then_exit
from interlock.cli.process.serving import WorkerSettings, serve
from interlock.cli.process.supervisor import READY, REPORT_BYTES
from interlock.schemas.errors import InterlockError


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
