"""What a turn costs in a run ten times as long as `tool-loop`'s."""

import statistics
from collections import defaultdict
from dataclasses import replace

from ..checks import Done
from ..driver import Driver
from ..rig import Figures, Rig
from . import Workload
from .tool_loop import loop_once

FACTOR = 10
ORDER = ("short", "long", "long", "short", "short", "long")


async def loop_batch(driver: Driver, runs: int, turns: int) -> list[Done]:
    return [await loop_once(driver, turns) for _ in range(runs)]


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    turns = FACTOR * rig.options.turns
    rig.start(replace(rig.shape, drivers=1, in_flight=1, turns=turns))
    samples: dict[str, list[float]] = defaultdict(list)
    for side in ORDER:
        runs = FACTOR if side == "short" else 1  # Every batch has as many turns.
        before = rig.server.stored_bytes()
        with rig.metered() as batch:
            rig.drive(loop_batch, runs, turns // runs)
        samples[f"{side}_turn_ms"].append(1000 * runs / batch["runs_per_s"] / turns)
        samples[f"{side}_turn_bytes"].append((rig.server.stored_bytes() - before) / turns)
        samples["other_cores"].append(batch["other_cores"])
    figures = {name: statistics.median(values) for name, values in samples.items()}
    return figures | {
        "time_ratio": figures["long_turn_ms"] / figures["short_turn_ms"],
        "storage_ratio": figures["long_turn_bytes"] / figures["short_turn_bytes"],
    }


WORKLOAD = Workload(
    measure,
    columns={
        "short_turn_ms": "ms a turn, short",
        "long_turn_ms": "long",
        "time_ratio": "long / short",
        "short_turn_bytes": "bytes a turn, short",
        "long_turn_bytes": "long",
        "storage_ratio": "long / short",
    },
    interlock_only=True,
)
