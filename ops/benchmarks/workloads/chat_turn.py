"""A real chat turn: a model over HTTP, 20 tools, earlier messages, one approval, and an answer followed live."""

from .. import chatting
from ..rig import Figures, Rig
from ..systems import CHAT_PEERS, INTERLOCK
from . import Workload


def measure(rig: Rig) -> Figures:
    chatting.start(rig)
    # The peers would take minutes over as many.
    count = rig.options.runs if rig.system is INTERLOCK or rig.system.name == "floor" else rig.options.runs // 2
    figures = chatting.turns(rig, count, 20)
    if count == rig.options.runs:
        figures["long_cpu_ms"] = chatting.turns(rig, count, 200)["cpu_ms"]
    return figures


WORKLOAD = Workload(
    measure,
    columns={
        "cpu_ms": "CPU ms a turn",
        "driver_cpu_ms": "driver",
        "worker_cpu_ms": "worker",
        "server_cpu_ms": "server",
        "long_cpu_ms": "with 200 messages",
    },
    ratios=("cpu_ms",),
    runs=200,
    peers=CHAT_PEERS,
)
