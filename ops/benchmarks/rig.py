"""One trial of one system: its server, workers and drivers, and the instruments that a workload reads."""

import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, ParamSpec

import psutil

from . import tally
from .checks import Done, check_executions
from .driver import Driver, approve_for
from .errors import BenchError
from .options import Options, Seat, Shape
from .processes import ROLES, Processes
from .profiler import profiled
from .systems import System

Figures = dict[str, float]
Arguments = ParamSpec("Arguments")

APP = f"{__package__}.systems.interlock_app:app"
WARM_UP_SECONDS = 0.5
PATIENCE_SECONDS = 600


class Rig:
    def __init__(self, system: System, options: Options, label: str, folder: Path) -> None:
        self.system = system
        self.options = options
        self.shape = system.best_shape(options)
        self.server = system.server() if system.server else None
        self._label = label
        self._tally_folder = folder / "tally"
        self._tally_folder.mkdir(mode=0o700)
        self.processes = Processes(folder, _environment() | {tally.FOLDER_VARIABLE: str(self._tally_folder)})
        self.processes.environment["INTERLOCK_PARTITIONS"] = str(options.partitions)
        self._drivers: list[Connection] = []
        self._runs: list[Done] = []

    def start(self, shape: Shape) -> None:
        """Start everything, and warm it up until every worker has done some of the work."""
        self.start_drivers(shape)
        self.start_workers()

        def warm() -> bool:
            self.drive(approve_for, WARM_UP_SECONDS)
            return sum(bool(each.model_calls) for each in self.tallies()) >= (1 if shape.stages else shape.workers)

        self.processes.wait_until("every worker to take work", warm)

    def start_drivers(self, shape: Shape) -> None:
        """Start the server, then the drivers one by one, since a peer's first connection creates its tables."""
        self.shape = shape
        if self.server:
            self.server.start(self.processes)
        for index in range(shape.drivers):
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-c", f"from {Driver.__module__} import main; main()", theirs.fileno()]
                self.processes.start("driver", command, pass_fds=[theirs.fileno()])
            ours.send(Seat(self.system.name, self.server.url if self.server else "", index, shape))
            self._receive(ours)
            self._drivers.append(ours)

    def start_workers(self, app: str = APP) -> None:
        if not self.server:
            return
        self.processes.environment |= {"REDIS_URL": self.server.url, "BENCH_TURNS": str(self.shape.turns)}
        command = [Path(sys.executable).with_name("interlock"), "worker", app]
        limit = ["--concurrency", self.shape.concurrency] if self.shape.concurrency else []
        for stages in self.shape.stages or [""] * self.shape.workers:
            self.processes.start("worker", [*command, *limit, *(["--stages", stages] if stages else [])])

    def drive(
        self,
        task: Callable[Concatenate[Driver, Arguments], Awaitable[list[Done]]],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Done]:
        """Run a module-level coroutine function in every driver at once. The runs it returns are checked at the end."""
        for driver in self._drivers:
            driver.send((partial(task, **kwargs), args))
        runs = [run for driver in self._drivers for run in self._receive(driver)]
        self._runs += runs
        return runs

    def _receive(self, driver: Connection) -> list[Done]:
        self.processes.wait_until("a driver", partial(driver.poll, 0.5), self.options.seconds + PATIENCE_SECONDS)
        try:
            runs: list[Done] = driver.recv()
        except (EOFError, ConnectionResetError):
            raise BenchError("a driver failed") from None
        return runs

    @contextmanager
    def metered(self) -> Iterator[Figures]:
        """Gives a dict that, after the block, holds the rate and cost of the runs driven inside it."""
        figures: Figures = {}
        with self.profiled():
            runs_before, cpu_before, machine_before = len(self._runs), self.processes.cpu_seconds(), _machine_cpu()
            started = time.monotonic()
            yield figures
            seconds = time.monotonic() - started
            cpu = {role: used - cpu_before[role] for role, used in self.processes.cpu_seconds().items()}
            elsewhere = _machine_cpu() - machine_before - sum(cpu.values())
        runs, of_the_model = len(self._runs) - runs_before, cpu["model"]  # which stands for a provider
        figures |= {
            "runs": runs,
            "runs_per_s": runs / seconds,
            "cpu_ms": 1000 * (sum(cpu.values()) - of_the_model) / runs,
        }
        figures |= {f"{role}_cpu_ms": 1000 * cpu[role] / runs for role in ROLES if self.processes.of(role)}
        figures["other_cores"] = max(0, elsewhere / seconds)

    def profiled(self) -> AbstractContextManager[None]:
        if not self.options.profile:
            return nullcontext()
        return profiled(
            self.processes.of("driver") + self.processes.of("worker") + self.processes.of("serve"),
            self.options.profile / self._label,
        )

    def tallies(self) -> list[tally.Tally]:
        return tally.collect(self._tally_folder)

    def check_and_forget(self) -> None:
        """Between batches, so that the counts of a long trial do not pass for the worker's own memory."""
        check_executions(self._runs, tally.collect(self._tally_folder, forget=True))
        self._runs.clear()

    def check(self) -> None:
        check_executions(self._runs, self.tallies())


def run_trial(measure: Callable[[Rig], Figures], system: System, options: Options, label: str) -> Figures:
    """The figures of one trial, given only if every execution count is right."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        rig = Rig(system, options, label, Path(folder))
        try:
            figures = measure(rig)
            rig.check()
        except BenchError as error:
            raise BenchError(f"{label}: {error}\n{rig.processes.log_tails()}") from None
        finally:
            rig.processes.stop()
    return figures


def _environment() -> dict[str, str]:
    """The caller's environment, less whatever would change a system's defaults or switch on its tracing."""
    settings = ("INTERLOCK_", "REDIS_", "LANGCHAIN_", "LANGSMITH_", "DBOS", "OPENAI_", "OTEL_", "PG")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return kept | {"PYTHONDONTWRITEBYTECODE": ""}  # Or every process of every trial compiles its packages again.


def _machine_cpu() -> float:
    used = psutil.cpu_times()
    return float(used.user + used.nice + used.system + used.steal)
