"""A worker's care of the cold store: moving what is due, and bringing back or clearing out what has to go."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from interlock.actors.runtime.services import Services
from interlock.broker.cold import mover
from interlock.broker.cold.keeper import Keeper, TurnLost
from interlock.broker.cold.mover import Mover, Shelf
from interlock.broker.cold.objects import AnotherStoreError
from interlock.broker.stores.runs import given
from interlock.schemas.codec import dumps
from interlock.schemas.damage import DamagedObjectError
from interlock.schemas.errors import ColdStoreError, RedisUnavailableError
from interlock.schemas.run import FORMAT

log = logging.getLogger("interlock.retention")

_MOST_REST_MS = 10_000


class Cooling:
    def __init__(self, services: Services) -> None:
        self._services, self._cold = services, services.connection.cold
        kept, address = services.retention, services.retention.cold_address()
        self._objects = None if address is None else self._cold.objects(address)
        after = None if address is None else _ms(kept.cold_after)
        # Waiting this much longer lets one write serve many.
        self._slack = max(1, round(kept.cold_after * 500))
        shelves = [Shelf("sessions-by-age", after, _ms(kept.sessions))]
        for agent in services.agents:
            shelves.append(Shelf(f"ended:{agent}", after, _ms(kept.payloads or kept.runs)))
            shelves.append(Shelf(f"bare:{agent}", after, _ms(kept.runs)))
        self._shelves = {shelf.name: shelf for shelf in shelves if shelf.after or shelf.keep}
        self._survey = {"slack": self._slack, "shelves": [given(**each._asdict()) for each in self._shelves.values()]}
        self._has_announced = False

    async def go_round(self) -> float | None:
        """Returns the seconds until the next round, if that should be soon."""
        more = False
        try:
            await self._announce()
            for partition in self._services.scheduler.partitions:
                with suppress(RedisUnavailableError, TurnLost):
                    more |= await self._tend(partition)
        except ColdStoreError as error:
            log.error("nothing moves to the cold store for now: %s", error)
            await asyncio.sleep(min(self._slack, _MOST_REST_MS) / 1000)
        return 0.01 if more else None

    async def _announce(self) -> None:
        """The store may have been moved here. If it is away, the first round with work to do says so."""
        if self._objects is not None and not self._has_announced:
            with suppress(ColdStoreError):
                input = {"store": await self._objects.identify(), "address": dumps(self._objects.address)}
                for partition in self._services.scheduler.partitions:
                    await self._cold.runner.call("find_store", partition, input)
                self._has_announced = True

    async def _tend(self, partition: int) -> bool:
        services = self._services
        survey = await self._cold.runner.call("survey_cold", partition, self._survey | {"full": mover.FULL})
        packing, expiring, untidy, _ = survey
        # A worker of format 1 would take a session that has moved for an empty one.
        if packing and any(card.format < FORMAT for card in await services.workers.live()):
            packing = survey[0] = []
        if not any(survey):
            return False
        keeper = Keeper(self._cold, services.connection.replicas, partition, services.scheduler.lease)
        async with keeper.turn() as is_mine:
            if not is_mine:
                return False
            try:
                await self._work(keeper, packing, expiring, untidy)
            except ColdStoreError as error:
                await keeper.call("note_chore", failure=str(error))
                raise
        return bool(packing or expiring or untidy)

    async def _work(
        self, keeper: Keeper, packing: list[bytes], expiring: list[list[bytes]], untidy: list[bytes]
    ) -> None:
        damage = ""

        async def unless_damaged(chore: Awaitable[None], **later: object) -> None:
            nonlocal damage
            try:
                await chore
            except DamagedObjectError as error:
                log.error("%s", damage := str(error))
                await keeper.call("note_chore", **later)

        try:
            await keeper.clear_litter()  # first, since the store may be full
        except AnotherStoreError as error:  # it may be an earlier one, which must not hold up the present one
            log.error("%s", damage := str(error))
        if self._objects is not None:
            await self._objects.identify()  # so that nothing is read for a store that is away
            for name in packing:
                await self._services.connection.lists.index_older_runs(keeper.partition)
                await Mover(keeper, self._objects, self._shelves[name.decode()]).move(self._slack)
        for name, number in expiring:
            shelf = self._shelves[name.decode()]
            until = self._cold.runner.now(keeper.partition) - (shelf.keep or 0)
            await unless_damaged(keeper.expire(int(number), until), pack=int(number), shelf=shelf.name, since=until)
        for number in untidy:
            await unless_damaged(keeper.tidy(int(number)), put_off=int(number))
        await keeper.call("note_chore", failure=damage)


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else max(1, round(seconds * 1000))
