"""Moves decisions from the public inbox to their run's partition."""

import asyncio
import logging

from redis.exceptions import RedisClusterException, RedisError

from interlock.actors.commits import INBOX_REPLY
from interlock.actors.services import Services
from interlock.broker import ballots
from interlock.broker.connection import Connection
from interlock.broker.inbox import RECEIPT_SECONDS
from interlock.schemas.codec import fingerprint
from interlock.schemas.decisions import Outcome, Receipt
from interlock.schemas.inbox_entry import read_inbox_entry

log = logging.getLogger("interlock.worker")


class Relay:
    def __init__(self, services: Services) -> None:
        self._inbox = services.inbox
        self._lease = services.intake.lease
        self._connection = Connection(services.intake.link)

    async def pass_on(self) -> float:
        """Relays what is there. Returns the seconds until the next look."""
        try:
            entries = await self._inbox.read(lease=self._lease)
            await asyncio.gather(*(self._relay(*entry) for entry in entries))
        except (RedisError, RedisClusterException, OSError):
            return 0.5  # the link reports outages
        return 0

    async def _relay(self, entry_id: bytes, fields: list[bytes]) -> None:
        name = entry_id.decode()
        try:
            # The id comes from the entry, so relaying it twice makes one ballot.
            ballot = read_inbox_entry(fingerprint(name, fields), fields)
        except ValueError as error:
            receipt = Receipt(Outcome.INVALID, str(error))
        else:
            receipt = await ballots.cast(
                self._connection,
                ballot,
                timeout=0,
                at=int(name.partition("-")[0]),
                reply=INBOX_REPLY + name,
                keep=RECEIPT_SECONDS,
            )
        if receipt.outcome is not Outcome.QUEUED:
            log.warning("decision %s in the inbox: %s: %s", name, receipt.outcome, receipt.message)
            await self._inbox.post_receipt(name, receipt)
        await self._inbox.remove(entry_id)
