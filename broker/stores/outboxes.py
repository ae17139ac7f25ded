"""Typed calls to the scripts that keep each channel's place in a run's journal."""

import msgspec

from interlock.broker.stores.lanes import Delivery
from interlock.broker.stores.runs import given
from interlock.broker.transport.script_runner import Store
from interlock.schemas import ids
from interlock.schemas.codec import dumps
from interlock.schemas.notices import Outbox


class OutboxStore(Store):
    async def open(self, delivery: Delivery, run_id: str, channel: str) -> Outbox | None:
        """None while another entry is delivering this run's notices to the channel."""
        input = {"entry": delivery.entry, "run": run_id, "channel": channel}
        stored = await self._runner.call("open_outbox", delivery.partition, input)
        return msgspec.json.decode(stored, type=Outbox) if stored else None

    async def close(self, delivery: Delivery, run_id: str, channel: str, *, room: int) -> None:
        """Calls up to `room` messages from the channel's line."""
        input = {"entry": delivery.entry, "run": run_id, "channel": channel, "room": room}
        await self._runner.call("close_outbox", delivery.partition, input)

    async def join_line(self, delivery: Delivery, channel: str) -> None:
        """Sets the entry aside until the channel has room."""
        await self._runner.call("overflow", delivery.partition, {"entry": delivery.entry, "channel": channel})

    async def delivering(self, run_id: str) -> bool:
        return bool(await self._runner.call("delivering", ids.partition_of(run_id), {"run": run_id}))

    async def save(
        self, delivery: Delivery, run_id: str, channel: str, outbox: Outbox, *, dead: tuple[str, str] | None = None
    ) -> bool:
        """False if the entry is no longer this worker's. `dead` is a message and why it is a dead letter."""
        input = given(entry=delivery.entry, run=run_id, channel=channel, outbox=dumps(outbox), dead=dead)
        return bool(await self._runner.call("save_outbox", delivery.partition, input))

    async def end_delivery(
        self, delivery: Delivery, run_id: str, channel: str, outbox: Outbox, *, one_off: bool
    ) -> bool:
        """Acknowledges the entry. False if the journal has more for the channel by now."""
        input = {"entry": delivery.entry, "run": run_id, "channel": channel, "seq": outbox.seq, "one_off": one_off}
        return bool(await self._runner.call("finish_outbox", delivery.partition, input))
