"""Medians, ratios, and the record of what they were measured on."""

import os
import platform
import statistics
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from rich import box
from rich.table import Table

from .rig import Figures
from .systems import INTERLOCK, System
from .workloads import Workload

Trials = Mapping[str, Sequence[Figures]]


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def summarise(workload: Workload, trials: Trials) -> dict[str, dict[str, Any]]:
    """By system: every round, the medians, and Interlock's medians divided by this system's."""
    medians = {
        system: {figure: statistics.median(each[figure] for each in rounds) for figure in rounds[0]}
        for system, rounds in trials.items()
    }
    ours = medians.get(INTERLOCK.name)
    return {
        system: {
            "medians": theirs,
            "interlock_ratios": {
                figure: ours[figure] / theirs[figure]
                for figure in workload.ratios
                if ours and theirs is not ours and figure in theirs
            },
            "rounds": trials[system],
        }
        for system, theirs in medians.items()
    }


def table(title: str, workload: Workload, trials: Trials) -> Table:
    summary = summarise(workload, trials)
    ratios = workload.ratios if any(row["interlock_ratios"] for row in summary.values()) else ()
    result = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    result.caption = "A ratio is Interlock's figure divided by the peer's." if ratios else None
    result.add_column("system", no_wrap=True)
    for heading in (*workload.columns.values(), *(f"{workload.columns[each]} ratio" for each in ratios)):
        result.add_column(heading, justify="right", overflow="fold")
    for system, row in summary.items():
        result.add_row(
            system,
            *(number(row["medians"].get(figure)) for figure in workload.columns),
            *(number(row["interlock_ratios"].get(figure)) for figure in ratios),
        )
    return result


def machine(systems: Iterable[System]) -> dict[str, Any]:
    """Raises BenchError if a server that the systems need is not installed."""
    servers: set[str] = set()
    packages: dict[str, str] = {}
    for system in systems:
        packages |= {package: version(package) for package in system.packages}
        if system.server:
            servers.add(system.server().version())
    return {
        "platform": platform.platform(),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "servers": sorted(servers),
        "packages": packages,
    }
