"""The systems under test. Each one's module is imported only by its own drivers."""

import importlib
import math
from dataclasses import dataclass
from typing import Any, Protocol

from ..options import Options, Seat, Shape
from ..servers import Postgres, Redis, Server


class Session(Protocol):
    """A system's public API, as the workloads use it."""

    async def run_to_pause(self, job: int, prompt: str) -> dict[str, Any]:
        """Start a run. Once its pause is stored, give the arguments that wait for approval."""

    async def approve(self, job: int) -> str:
        """Approve the paused run and give its answer."""

    async def run_to_end(self, job: int, prompt: str) -> str:
        """Give the answer of a run that needs nobody."""


@dataclass(frozen=True)
class System:
    """`peer_in_flight` is the number of runs per process at which a peer is fastest on two cores."""

    name: str
    module: str
    server: type[Server] | None
    packages: tuple[str, ...]
    peer_in_flight: int | None = None

    def best_shape(self, options: Options) -> Shape:
        if self.peer_in_flight:
            # A peer runs inside its drivers. Pinning helps it, since its threads then hand over on one core.
            return Shape(drivers=2, in_flight=self.peer_in_flight, pinned=True)
        in_flight = math.ceil(options.in_flight / options.drivers)
        return Shape(options.drivers, in_flight, workers=options.workers, concurrency=options.concurrency)

    async def connect(self, seat: Seat) -> Session:
        session: Session = await importlib.import_module(f".{self.module}", __name__).connect(seat)
        return session


INTERLOCK = System("interlock", "interlock_client", Redis, ("interlock", "dramatiq", "redis"))
PEERS = (
    System("langgraph-postgres", "langgraph_peer", Postgres, ("langgraph", "langgraph-checkpoint-postgres"), 32),
    System("langgraph-memory", "langgraph_peer", None, ("langgraph",), 1),
    System("dbos", "dbos_peer", Postgres, ("dbos",), 4),
    System("openai-agents", "openai_peer", Redis, ("openai-agents",), 16),
)
CHAT_PEERS = (
    System("langchain", "chat_peers", None, ("langchain", "langchain-openai")),
    System("agents-memory", "chat_peers", None, ("openai-agents",)),
    System("floor", "chat_peers", None, ("aiohttp",)),
)
SYSTEMS = {system.name: system for system in (INTERLOCK, *PEERS, *CHAT_PEERS)}
