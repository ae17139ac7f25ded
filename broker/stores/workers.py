"""The workers that are alive, as their heartbeats in the directory tell."""

import msgspec

from interlock.broker.transport.script_runner import DIRECTORY, Store
from interlock.schemas.codec import dumps
from interlock.schemas.limits import HEARTBEAT_VALID_MS
from interlock.schemas.workers import WorkerCard

HEARTBEAT_EVERY = HEARTBEAT_VALID_MS / 3000


class WorkerStore(Store):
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
