"""Measure Interlock beside its peers, in interleaved rounds, with every result and execution count checked."""

import argparse
import json
import math
import signal
import sys
from collections.abc import Callable, Collection
from dataclasses import fields
from pathlib import Path

from rich.console import Console

from . import chart, report
from .errors import BenchError
from .options import Options
from .rig import Figures, run_trial
from .systems import INTERLOCK, SYSTEMS, System
from .workloads import discover

WORKLOADS = discover()
PEER_NAMES = [name for name in SYSTEMS if name != INTERLOCK.name]
BUSY_CORES = 0.2


def positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
        return kind(text)

    return number


def chosen(what: str, words: list[str], known: Collection[str]) -> list[str]:
    """The names in `words`, which commas or spaces may separate."""
    names = " ".join(words).replace(",", " ").lower().split()
    for name in names:
        if name not in (*known, "all", "none"):
            raise BenchError(f"unknown {what} {name!r}: choose from {', '.join(known)}, all")
    return [name for name in known if name in names or "all" in names]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ops/bench", description=__doc__)
    count, seconds = positive(int), positive(float)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} or all (default: approve-one)")
    add("--peers", nargs="+", default=["all"], metavar="PEER", help=f"{', '.join(PEER_NAMES)}, none or all (default)")
    add("--peers-only", action="store_true", help="leave Interlock out")
    add("--rounds", type=count, default=3, help="trials of each system (default: 3)")
    add("--seconds", type=seconds, default=5.0, help="a trial starts new runs for this long (default: 5)")
    add("--json", type=Path, metavar="FILE", help="write every trial, the medians and the versions here")
    add("--chart", type=Path, metavar="FILE", help="draw approve-one's medians here, as SVG")
    add("--from-json", type=Path, metavar="FILE", help="run nothing: draw --chart from a file that --json wrote")
    add("--profile", type=Path, metavar="DIR", help="write py-spy's folded stacks of each driver and worker here")
    add = parser.add_argument_group("Interlock").add_argument
    add("--workers", type=count, default=1, help="worker processes (default: 1)")
    add("--drivers", type=count, default=1, help="client processes in approve-one (default: 1)")
    add("--in-flight", type=count, default=256, help="runs in flight in approve-one (default: 256)")
    add("--concurrency", type=count, help="a worker's limit per stage (default: its own, or the workload's)")
    add("--partitions", type=count, default=1, help="partitions to spread tenants over (default: 1)")
    add = parser.add_argument_group("workloads").add_argument
    add("--turns", type=count, default=100, help="tool-loop, long-loop: tool calls in a run (default: 100)")
    add("--runs", type=count, help="runs (default: by workload; see docs/performance.md)")
    add("--model-seconds", type=seconds, default=1.0, help="slow-model, fairness: a model call (default: 1)")
    add("--flood", type=count, default=10_000, help="fairness: runs in each flood (default: 10000)")
    add("--tenants", type=count, default=100_000, help="many-tenants: tenants (default: 100000)")
    return parser.parse_args()


def plan(arguments: argparse.Namespace) -> dict[str, list[System]]:
    """The systems to run, by workload."""
    ours = [] if arguments.peers_only else [INTERLOCK]
    peers = [SYSTEMS[name] for name in chosen("peer", arguments.peers, PEER_NAMES)]
    names = chosen("workload", arguments.workloads or ["approve-one"], WORKLOADS)
    theirs = {name: () if WORKLOADS[name].interlock_only else WORKLOADS[name].peers for name in names}
    planned = {name: systems for name in names if (systems := ours + [each for each in peers if each in theirs[name]])}
    if not planned:
        raise BenchError("that choice of workloads and peers leaves nothing to run")
    return planned


def run_rounds(name: str, systems: list[System], rounds: int, options: Options) -> dict[str, list[Figures]]:
    progress, workload = Console(stderr=True, highlight=False, soft_wrap=True), WORKLOADS[name]
    trials: dict[str, list[Figures]] = {system.name: [] for system in systems}
    for index in range(rounds):
        first = index % len(systems)  # Each round starts with another system, so that none always goes first.
        for system in systems[first:] + systems[:first]:
            step = f"{name} {index + 1}/{rounds} {system.name}"
            with progress.status(step):
                figures = run_trial(workload.measure, system, options, f"{name}-{system.name}-{index + 1}")
            trials[system.name].append(figures)
            shown = [
                f"{text} {report.number(figures[key])}" for key, text in workload.columns.items() if key in figures
            ]
            progress.print(f"{step}: {', '.join(shown)}")
            if figures.get("other_cores", 0) > BUSY_CORES:
                progress.print(f"  other programs kept {figures['other_cores']:.1f} cores busy", style="yellow")
    return trials


def redraw(saved: Path, picture: Path | None) -> None:
    if not picture:
        raise BenchError("--from-json needs --chart FILE")
    try:
        record = json.loads(saved.read_bytes())
    except ValueError as error:
        raise BenchError(f"{saved} is not JSON: {error}") from None
    picture.write_text(chart.draw(record))


def main() -> None:
    arguments = parse()
    if arguments.from_json:
        redraw(arguments.from_json, arguments.chart)
        return
    given = {field.name: getattr(arguments, field.name) for field in fields(Options)}
    planned = plan(arguments)
    if arguments.chart and chart.WORKLOAD not in planned:
        raise BenchError(f"--chart draws {chart.WORKLOAD}, so add that workload")
    machine = report.machine({system for systems in planned.values() for system in systems})
    results: dict[str, object] = {}

    def save() -> None:
        record = {"machine": machine, "options": given, "workloads": results}
        if arguments.json:
            arguments.json.write_text(json.dumps(record, indent=2, default=str) + "\n")
        if arguments.chart and chart.WORKLOAD in results:
            arguments.chart.write_text(chart.draw(record))

    for path in filter(None, (arguments.json, arguments.chart)):
        path.touch()  # A path that cannot be written should fail before the trials, not after.
    for name, systems in planned.items():
        options = Options(**given | {"runs": arguments.runs or WORKLOADS[name].runs})
        trials = run_rounds(name, systems, arguments.rounds, options)
        Console().print(report.table(f"{name}: medians of {arguments.rounds}", WORKLOADS[name], trials))
        results[name] = report.summarise(WORKLOADS[name], trials)
        save()


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)  # Unwind as for Ctrl-C, which stops the servers.
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"ops/bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
