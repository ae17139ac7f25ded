"""Executions, counted in the memory of the process that does them and read from outside over a socket.

No system's own record is trusted, and counting costs no I/O while the clock runs.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Listener
from pathlib import Path

FOLDER_VARIABLE = "BENCH_TALLY_FOLDER"


@dataclass
class Tally:
    """Counters are by job number. Times are on the monotonic clock, which all processes of a machine share."""

    inputs_checked: Counter[int] = field(default_factory=Counter)
    model_calls: Counter[int] = field(default_factory=Counter)
    tool_calls: Counter[int] = field(default_factory=Counter)
    outputs_checked: Counter[int] = field(default_factory=Counter)
    tool_started_at: dict[int, float] = field(default_factory=dict)
    slow_calls: int = 0
    peak_slow_calls: int = 0
    first_slow_call_at: float = float("inf")
    slow_ends_less_starts: float = 0

    def forget_jobs(self) -> None:
        for by_job in (self.inputs_checked, self.model_calls, self.tool_calls, self.outputs_checked):
            by_job.clear()
        self.tool_started_at.clear()

    def tool_starts(self, job: int) -> None:
        self.tool_started_at.setdefault(job, time.monotonic())
        self.tool_calls[job] += 1

    @contextmanager
    def slow_call(self) -> Iterator[None]:
        self.first_slow_call_at = min(self.first_slow_call_at, time.monotonic())
        self.slow_calls += 1
        self.peak_slow_calls = max(self.peak_slow_calls, self.slow_calls)
        self.slow_ends_less_starts -= time.monotonic()
        try:
            yield
        finally:
            self.slow_calls -= 1
            self.slow_ends_less_starts += time.monotonic()

    def slow_seconds(self, now: float) -> float:
        """The time spent inside slow calls so far, with that of those in flight."""
        return self.slow_ends_less_starts + self.slow_calls * now


TALLY = Tally()


def publish() -> None:
    """Let the benchmark read this process's tally, and that of any process forked from it."""
    _listen()
    os.register_at_fork(after_in_child=_listen)


def _listen() -> None:
    listener = Listener(str(Path(os.environ[FOLDER_VARIABLE], str(os.getpid()))))

    def answer() -> None:
        while True:
            with listener.accept() as connection:
                forget = connection.recv()
                connection.send(TALLY)
                if forget:
                    TALLY.forget_jobs()

    threading.Thread(target=answer, name="tally", daemon=True).start()


def collect(folder: Path, *, forget: bool = False) -> list[Tally]:
    """One tally for each live process. What a dead one did is missing, which fails the count."""
    tallies = []
    for address in folder.iterdir():
        with suppress(ConnectionRefusedError, FileNotFoundError), Client(str(address)) as connection:
            connection.send(forget)
            tallies.append(connection.recv())
    return tallies
