"""Typed calls to the scripts that gateways need."""

import msgspec

from interlock.broker.cold.reader import Lasting
from interlock.broker.stores.runs import given
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.schemas import ids
from interlock.schemas.calls import Offer
from interlock.schemas.codec import Attached
from interlock.schemas.limits import MAX_HOLD_SECONDS

_decode_offers = msgspec.json.Decoder(list[Offer]).decode


class CallStore(Lasting):
    async def release(self, run_id: str, *, unless_hung_up: str | None = None) -> None:
        await self._cold.call("release_call", ids.partition_of(run_id), given(run=run_id, ticket=unless_hung_up))

    async def hang_up(self, partition: int, ticket: str) -> None:
        await self._runner.call("hang_up", partition, {"ticket": ticket, "seconds": MAX_HOLD_SECONDS})

    async def has_hung_up(self, partition: int, ticket: str) -> bool:
        return bool(await self._runner.call("hang_up", partition, {"ticket": ticket}))

    async def called_in(self, partition: int, thread: str) -> frozenset[str]:
        return frozenset(
            tool.decode() for tool in await self._runner.call("read_thread", partition, {"thread": thread})
        )

    async def offers(self, gateway: str) -> list[Offer] | None:
        stored = await self._runner.call("offers", DIRECTORY, {"gateway": gateway})
        return _decode_offers(stored) if stored else None

    async def offer(self, gateway: str, encoded: bytes, *, replace: bool) -> None:
        await self._runner.call(
            "offers", DIRECTORY, {"gateway": gateway, "offers": Attached(encoded), "replace": replace}
        )
