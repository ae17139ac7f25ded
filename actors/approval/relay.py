"""Moves decisions from the decision stream to their run's partition."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress

from redis.exceptions import RedisClusterException, RedisError

from interlock.actors.runtime.services import Services
from interlock.broker.stores import ballots
from interlock.broker.stores.decision_stream import RECEIPT_SECONDS
from interlock.schemas import ids
from interlock.schemas.codec import fingerprint
from interlock.schemas.decision_entry import read_decision_entry
from interlock.schemas.decisions import Ballot, Outcome, Receipt
from interlock.schemas.steps import STREAM_REPLY

log = logging.getLogger("interlock.worker")

_OUTAGE = (RedisError, RedisClusterException, OSError)  # which the runner reports
_STALLED_AFTER = 0.1
# For one partition. Any more stay in the decision stream, and are read again after the lease.
_MOST_IN_HAND = 1000


class Relay:
    """Each entry is relayed by a task of its own, so a shard that is down holds up only its own decisions."""

    def __init__(self, services: Services) -> None:
        self._stream = services.decision_stream
        self._scheduler = services.scheduler
        self._connection = services.connection
        self._in_hand: set[bytes] = set()
        self._by_partition: Counter[int | None] = Counter()

    async def pass_on(self) -> float:
        """Relays what is there. Returns the seconds until the next look."""
        try:
            entries = await self._stream.read(lease=self._scheduler.lease)
        except _OUTAGE:
            return 0.5
        relaying = {self._scheduler.spawn(self._take(*entry)) for entry in entries}
        while relaying:  # reading on only once these are through or stuck keeps a burst in Redis
            done, relaying = await asyncio.wait(relaying, timeout=_STALLED_AFTER)
            if not done:
                break
        return 0

    async def _take(self, entry_id: bytes, fields: list[bytes]) -> None:
        read = _read(entry_id.decode(), fields)
        request = ids.parse_request_id(read.request) if isinstance(read, Ballot) else None
        partition = ids.partition_of(request) if request else None
        if entry_id in self._in_hand or self._by_partition[partition] >= _MOST_IN_HAND:
            return
        self._in_hand.add(entry_id)
        self._by_partition[partition] += 1
        try:
            with suppress(*_OUTAGE):
                await self._relay(entry_id, read)
        finally:
            self._in_hand.remove(entry_id)
            self._by_partition[partition] -= 1

    async def _relay(self, entry_id: bytes, read: Ballot | Receipt) -> None:
        name = entry_id.decode()
        if isinstance(read, Receipt):
            receipt = read
        else:
            receipt = await ballots.cast(
                self._connection,
                read,
                timeout=0,
                at=int(name.partition("-")[0]),
                reply=STREAM_REPLY + name,
                keep=RECEIPT_SECONDS,
            )
        if receipt.outcome is not Outcome.QUEUED:
            log.warning("decision %s in the decision stream: %s: %s", name, receipt.outcome, receipt.message)
            await self._stream.post_receipt(name, receipt)
        await self._stream.remove(entry_id)


def _read(name: str, fields: list[bytes]) -> Ballot | Receipt:
    try:
        # The id comes from the entry, so relaying it twice makes one ballot.
        return read_decision_entry(fingerprint(name, fields), fields)
    except ValueError as error:
        return Receipt(Outcome.INVALID, str(error))
