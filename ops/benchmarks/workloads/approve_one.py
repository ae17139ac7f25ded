"""Gated runs under load: guardrail, model, pause, approval, tool, model, guardrail, answer."""

from ..driver import approve_for
from ..rig import Figures, Rig
from . import Workload


def measure(rig: Rig) -> Figures:
    rig.start(rig.shape)
    with rig.metered() as figures:
        rig.drive(approve_for, rig.options.seconds)
    return figures


WORKLOAD = Workload(
    measure,
    columns={
        "runs_per_s": "runs/s",
        "cpu_ms": "CPU ms a run",
        "driver_cpu_ms": "driver",
        "worker_cpu_ms": "worker",
        "server_cpu_ms": "server",
    },
    ratios=("runs_per_s", "cpu_ms"),
)
