"""How a serving process learns that it should stop, and how it ends."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from interlock.cli.output.status import Exit, complain
from interlock.schemas.errors import InterlockError


class Shutdown:
    """The first SIGTERM, SIGINT or SIGHUP asks for a drain. A second calls `on_abort` and ends the process at once.

    With `abortable=False` every signal only asks.
    """

    def __init__(self, *, on_abort: Callable[[], None] = lambda: None, abortable: bool = True) -> None:
        self.requested = False
        self._on_abort = on_abort
        self._abortable = abortable
        # Unlike setting an Event, releasing a bare lock is safe in a signal handler.
        self._wake = threading.Lock()
        self._wake.acquire()
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it on purpose
            signal.signal(signal.SIGHUP, lambda *_: self.request())

    def request(self) -> None:
        self.requested = True
        with suppress(RuntimeError):
            self._wake.release()

    def wait(self, seconds: float) -> bool:
        if not self.requested:
            self._wake.acquire(timeout=seconds)
        return self.requested

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        if self.requested and self._abortable:
            self._on_abort()
            os._exit(128 + number)
        self.request()


def run_then_exit(body: Callable[[], None]) -> NoReturn:
    """Ends the process without joining its threads, since one that is stuck in a tool would hold it for ever."""
    status = Exit.FAILED
    try:
        body()
        status = Exit.OK
    except InterlockError as error:
        complain(error)
    except Exception:
        traceback.print_exc()
    finally:
        logging.shutdown()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)
