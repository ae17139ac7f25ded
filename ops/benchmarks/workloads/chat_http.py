"""What `serve` adds to the chat turn: the same turns through the client, and through HTTP and server-sent events."""

from interlock import Client

from .. import chatting
from ..rig import Figures, Rig
from ..servers import HOST, INTERLOCK, free_port, listening
from . import Workload


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    chatting.start(rig)
    port = free_port()
    listening(rig.processes, port, [INTERLOCK, "serve", chatting.APP, "--port", port], role="serve")
    with Client(rig.server.url) as client:
        http = (
            f"http://{HOST}:{port}",
            client.tokens.create("ann", rights=["submit", "read", "decide", "operator"]).secret,
        )
    chatting.turns(rig, chatting.IN_FLIGHT, 20, http)
    direct, served = (chatting.turns(rig, rig.options.runs, 20, way) for way in (None, http))
    # `serve` does the client's work, and the driver then stands for a browser.
    added = served["cpu_ms"] - served["driver_cpu_ms"] - direct["cpu_ms"]
    return {"direct_ms": direct["cpu_ms"], "serve_ms": served["serve_cpu_ms"], "added_ms": added}


WORKLOAD = Workload(
    measure,
    columns={"direct_ms": "CPU ms a turn, direct", "serve_ms": "in serve", "added_ms": "added over HTTP"},
    interlock_only=True,
    runs=200,
)
