"""Each module here is a workload, named for its file: add a module, and `ops/bench` offers it.

A module defines `WORKLOAD`. Its `measure` starts the rig, drives it and returns figures; the rig checks the counts.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..rig import Figures, Rig
from ..systems import PEERS, System


@dataclass(frozen=True)
class Workload:
    """`columns` gives the heading of each figure to print. `ratios` are those to compare with Interlock's.

    `runs` is the workload's default for --runs.
    """

    measure: Callable[[Rig], Figures]
    columns: Mapping[str, str]
    ratios: tuple[str, ...] = ()
    interlock_only: bool = False
    runs: int = 2000
    peers: tuple[System, ...] = PEERS


def discover() -> dict[str, Workload]:
    return {
        module.name.replace("_", "-"): importlib.import_module(f".{module.name}", __name__).WORKLOAD
        for module in pkgutil.iter_modules(__path__)
    }
