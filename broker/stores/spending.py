"""What tenants have spent, and whether that holds their runs; see spending.lua and holds.lua."""

import asyncio
from collections.abc import Iterator
from datetime import date, timedelta

import msgspec

from interlock.broker.stores.directory import Directory
from interlock.broker.stores.runs import read_hash
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Entry
from interlock.schemas.holds import Hold
from interlock.schemas.limits import USAGE_KEPT_DAYS
from interlock.schemas.periods import EPOCH
from interlock.schemas.run import Run
from interlock.schemas.spending import Bill, Counts, StoredRow


def decode_hold(stored: bytes) -> Hold | None:
    return msgspec.json.decode(stored, type=Hold) if stored else None


class SpendingStore:
    def __init__(self, runner: ScriptRunner, directory: Directory) -> None:
        self._runner, self._directory = runner, directory

    async def charge(self, run: Run, bill: Bill) -> None:
        input = {"token": ids.new_token(), "run": run.id, "tenant": run.scope.tenant, "bill": bill}
        await self._runner.call("charge", ids.partition_of(run.id), input)

    async def hold_on(self, run: Run) -> Hold | None:
        own, whose = ids.partition_of(run.id), {"tenant": run.scope.tenant}
        hold = await self._runner.call("read_hold", own, whose)
        if hold == b"shards":
            others = [each for each in await self._directory.partitions(run.scope.tenant) if each != own]
            day = (self.today(own) - EPOCH).days  # first, so that a day's count is never taken for the next one's
            usages = await asyncio.gather(*(self._runner.call("read_usage", each, whose) for each in others))
            cost, tokens = (sum(int(usage[at]) for usage in usages) for at in (6, 2))
            hold = await self._runner.call("read_hold", own, whose | {"elsewhere": f"{day} {cost} {tokens}"})
        return decode_hold(hold)

    async def set_aside(self, run: Run, entry: Entry, hold: Hold) -> None:
        await self._runner.call("hold", ids.partition_of(run.id), {"entry": entry, "run": run.id, "hold": dumps(hold)})

    def today(self, partition: int) -> date:
        """By Redis's clock."""
        return EPOCH + timedelta(milliseconds=self._runner.now(partition))

    async def rows(self, partition: int, tenant: str | None, first: date, last: date) -> list[StoredRow]:
        """With no tenant, of all that spent something in those months."""
        today, found = self.today(partition), []
        for month in _months(max(first, today - timedelta(USAGE_KEPT_DAYS)), min(last, today + timedelta(1))):
            tenants = await self._read(partition, "spenders", str(month)) if tenant is None else [tenant]
            stored = await asyncio.gather(*(self._read(partition, "spending", f"{month}:{name}") for name in tenants))
            found += [row for name, fields in zip(tenants, stored, strict=True) for row in _rows(name, fields)]
        return [row for row in found if first <= row.day <= last]

    async def _read(self, partition: int, name: str, whose: str) -> dict[str, str]:
        return await read_hash(self._runner, partition, name, whose, in_pages=True)


def _months(first: date, last: date) -> Iterator[int]:
    month = first.replace(day=1)
    while month <= last:
        yield (month - EPOCH).days
        month = (month + timedelta(31)).replace(day=1)


def _rows(tenant: str, fields: dict[str, str]) -> Iterator[StoredRow]:
    for field, counts in fields.items():
        if field != "cost":
            day, agent, model = field.split("\t", 2)
            yield StoredRow(EPOCH + timedelta(int(day)), tenant, agent, model, Counts(*map(int, counts.split())))
