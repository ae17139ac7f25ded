"""`approve-one` with a worker for each stage, as in the Procfile, against one worker that has them all."""

import statistics
from dataclasses import replace
from functools import partial

from ..driver import approve_for
from ..rig import Figures, Rig, run_trial
from . import Workload

STAGES = ("guardrail", "model", "tool", "approval")
PAIRS = 3


def compare(split: Rig, whole: Rig) -> Figures:
    split.start(replace(split.shape, stages=STAGES))
    whole.start(whole.shape)
    measured: dict[str, list[Figures]] = {"split": [], "whole": []}
    for name, rig in [("split", split), ("whole", whole)] * PAIRS:
        with rig.metered() as figures:
            rig.drive(approve_for, rig.options.seconds / PAIRS)
        measured[name].append(figures)
    medians = {
        f"{name}_{figure}": statistics.median(each[figure] for each in rounds)
        for name, rounds in measured.items()
        for figure in ("runs_per_s", "cpu_ms")
    }
    return medians | {"ratio": medians["split_runs_per_s"] / medians["whole_runs_per_s"]}


def measure(rig: Rig) -> Figures:
    return run_trial(partial(compare, rig), rig.system, rig.options, "the side with all stages")


WORKLOAD = Workload(
    measure,
    columns={
        "whole_runs_per_s": "runs/s, all stages",
        "split_runs_per_s": "split",
        "ratio": "split / all",
        "whole_cpu_ms": "CPU ms, all stages",
        "split_cpu_ms": "split",
    },
    interlock_only=True,
)
