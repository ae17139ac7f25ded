"""The workers that are alive, as their heartbeats in the directory tell."""

import msgspec
from msgspec import Struct

from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.schemas.codec import dumps
from interlock.schemas.limits import HEARTBEAT_VALID_MS

HEARTBEAT_EVERY = HEARTBEAT_VALID_MS / 3000


class WorkerCard(Struct, frozen=True, kw_only=True):
    """One worker process. `concurrency` is for each stage, and `started` is in seconds since the epoch."""

    id: str
    host: str
    pid: int
    stages: tuple[str, ...]
    agents: tuple[str, ...]
    channels: tuple[str, ...]
    concurrency: int
    started: float
    tool_versions: dict[str, tuple[str, ...]] = {}  # by agent
    format: int = 1  # the newest stored format that it reads
    secret_keys: tuple[str, ...] = ()  # their names


class WorkerStore:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner

    async def beat(self, card: WorkerCard, *, valid_ms: int = HEARTBEAT_VALID_MS) -> None:
        await self._runner.call("heartbeat", DIRECTORY, {"id": card.id, "card": dumps(card), "valid": valid_ms})

    async def leave(self, worker_id: str) -> None:
        await self._runner.call("heartbeat", DIRECTORY, {"id": worker_id})

    async def live(self) -> list[WorkerCard]:
        """Oldest first."""
        stored = await self._runner.call("read_workers", DIRECTORY, {})
        cards = (msgspec.json.decode(card, type=WorkerCard) for card in stored)
        return sorted(cards, key=lambda card: (card.started, card.id))

    async def serves(self, stage: str, agent: str) -> bool:
        return any(stage in card.stages and agent in card.agents for card in await self.live())
