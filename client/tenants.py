"""`client.tenants`: shares, limits and pauses that take effect at once on every worker."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, overload

import msgspec
from msgspec import structs

from interlock.broker.stores.connection import Facet
from interlock.broker.stores.runs import by_name, read_hash
from interlock.broker.stores.spending import decode_hold
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.client.erasure import erase
from interlock.schemas.codec import dumps
from interlock.schemas.periods import When, period
from interlock.schemas.scope import DEFAULT_TENANT, Scope, check_name, check_outside_tool_name
from interlock.schemas.spending import BILLIONTHS, UsageReport
from interlock.schemas.tenants import EVERY_TENANT, Erased, Tenant, TenantUsage


class Pause(NamedTuple):
    tenant: str
    tool: str | None


class AsyncTenants(Facet):
    """`"*"` stands for every tenant. A client that is confined to a tenant cannot change its settings."""

    async def set(self, tenant: str, settings: Tenant | None = None, /, **changes: Any) -> Tenant:
        """Sets all settings, or only those named, over those of `App(tenants=...)`. Returns those now in force."""
        if not isinstance(settings, Tenant | None):
            raise TypeError(f"settings must be a Tenant, not {type(settings).__name__}")
        wanted = Tenant(**structs.asdict(settings or Tenant()) | changes)
        fields = {name: value for name, value in wanted.stored().items() if settings or name in changes}
        directory = self._connection().unconfined("cannot change settings").directory
        check_name("tenant", tenant)
        before = (await self.usage(tenant)).settings
        if wanted.shards < before.shards and ("shards" in changes or wanted.shards > 1):
            raise ValueError(f"tenant {tenant!r} has {before.shards} shards, and since nothing moves, never fewer")
        structs.replace(wanted, shards=max(wanted.shards, before.shards)).check_shards(tenant)
        if wanted.shards > 1:
            await directory.spread(tenant, wanted.shards)
        await self._change(tenant, f"set {tenant}", dumps(fields), merge=True)
        return (await self.usage(tenant)).settings

    async def reset(self, tenant: str) -> None:
        """Drops what `set` stored, so that the app's own settings hold again."""
        await self._change(tenant, f"set {tenant}", "")

    async def pause(self, tenant: str = EVERY_TENANT, *, tool: str | None = None) -> None:
        """Nothing more of the tenant's starts, or with `tool` no call of that tool. Work waits, and nothing is lost."""
        await self._change(tenant, _pause_field(tenant, tool), "1")

    async def unpause(self, tenant: str = EVERY_TENANT, *, tool: str | None = None) -> None:
        """Lifts the pause that was made with the same arguments."""
        await self._change(tenant, _pause_field(tenant, tool), "")

    async def erase(self, tenant: str, *, user: str | None = None) -> Erased:
        """Removes the runs, sessions and tokens of one user, or of the whole tenant. This cannot be undone."""
        connection = self._connection()
        Scope(tenant, user)  # checks both names
        connection.confine(tenant)
        if user is None:
            connection.unconfined("can erase only users")
        return await erase(connection, tenant, user)

    async def known_tools(self) -> frozenset[str]:
        """The tools of every published agent."""
        cards = (await self._connection().directory.read()).cards
        return frozenset(tool for card in cards.values() for tool in card.tools)

    @overload
    async def usage(self, tenant: str | None = None) -> TenantUsage: ...
    @overload
    async def usage(self, tenant: str | None = None, *, since: When, until: When | None = None) -> UsageReport: ...
    @overload
    async def usage(self, tenant: str | None = None, *, until: When) -> UsageReport: ...
    async def usage(
        self, tenant: str | None = None, *, since: When | None = None, until: When | None = None
    ) -> TenantUsage | UsageReport:
        """The tenant's totals, load, pauses and the settings in force.

        With `since` or `until`, a report of those UTC days, both included, by day, agent and model. If no tenant is
        named, the report is of all that this client reaches.
        """
        if since is not None or until is not None:
            return await self._report(None if tenant == EVERY_TENANT else tenant, since, until)
        connection = self._connection()
        tenant = connection.confine(tenant) or DEFAULT_TENANT
        return (await self._usages({tenant: await connection.directory.partitions(tenant) or [0]}))[0]

    async def all(self) -> list[TenantUsage]:
        """Every tenant that has had a run or been given settings, by name."""
        connection = self._connection()
        if connection.tenant is not None:
            return [await self.usage()]
        return await self._usages(dict(sorted((await connection.directory.tenants()).items())))

    async def busiest(self, limit: int = 10) -> list[TenantUsage]:
        """The tenants with the most steps active and queued. Idle tenants cost it nothing."""
        connection = self._connection()
        if connection.tenant is not None:
            return [usage for usage in [await self.usage()] if usage.active or usage.queued]
        loads: Counter[str] = Counter()
        for partition in await connection.directory.partitions(None):
            for counted in ("active", "queued"):
                steps = await read_hash(connection.runner, partition, counted)
                loads.update({name: int(n) for name, n in steps.items()})
        return await self._usages(
            {name: await connection.directory.partitions(name) for name, _ in loads.most_common(limit)}
        )

    async def pauses(self) -> list[Pause]:
        """The pauses in force, each with the arguments that made it."""
        connection = self._connection()
        store, found = connection.settings, set()
        for partition in await connection.directory.partitions(connection.tenant) or [0]:
            for field in await store.read(partition):
                kind, _, rest = field.partition(" ")
                if kind == "paused":
                    found.add(Pause(rest, None))
                elif kind == "tool":
                    tool, _, tenant = rest.partition(" ")
                    found.add(Pause(tenant, tool))
        seen = (pause for pause in found if connection.tenant in (None, pause.tenant) or pause.tenant == EVERY_TENANT)
        return sorted(seen, key=lambda pause: (pause.tenant, pause.tool or ""))

    async def _report(self, tenant: str | None, since: When | None, until: When | None) -> UsageReport:
        connection = self._connection()
        tenant, store = connection.confine(tenant), connection.spending
        partitions = await connection.directory.partitions(tenant)
        first, last = period(since, until, store.today(DIRECTORY))
        found = await asyncio.gather(*(store.rows(partition, tenant, first, last) for partition in partitions))
        return UsageReport.of(first, last, (row for rows in found for row in rows if connection.reaches(row.agent)))

    async def _usages(self, placed: Mapping[str, Sequence[int]]) -> list[TenantUsage]:
        store = self._connection().settings
        paused = {first: await store.paused_tools(first) for first in {each[0] for each in placed.values()}}
        return await asyncio.gather(*(self._usage(at, name, paused[at[0]]) for name, at in placed.items()))

    async def _usage(self, shards: Sequence[int], tenant: str, paused_tools: list[tuple[str, str]]) -> TenantUsage:
        replies = [await self._connection().runner.call("read_usage", each, {"tenant": tenant}) for each in shards]
        stored, totals, *counts, holds = zip(*replies, strict=True)
        tokens_today, active, queued, pending, billionths, held = (sum(map(int, each)) for each in counts)
        settings, hold = msgspec.json.decode(stored[0]) | {"shards": len(shards)}, max(holds)
        spent: dict[str, float] = {}
        for name, value in (pair for each in totals for pair in by_name(each).items()):
            spent[name] = spent.get(name, 0) + float(value)
        fields = spent | {
            "tenant": tenant,
            "paused": bool(settings.pop("paused", False)),
            "paused_tools": sorted({tool for tool, whose in paused_tools if whose in (tenant, EVERY_TENANT)}),
            "settings": {"max_queued": None} | settings,
            "tokens_today": tokens_today,
            "active": active,
            "queued": queued,
            "pending": pending,
            "cost_this_month": int(billionths) / BILLIONTHS,
            "held": held,
            "hold": decode_hold(hold),
        }
        return msgspec.convert(fields, TenantUsage, strict=False)

    async def _change(self, tenant: str, field: str, value: str, *, merge: bool = False) -> None:
        connection = self._connection().unconfined("cannot change settings")
        check_name("tenant", tenant)
        directory, store = connection.directory, connection.settings
        # The first comes first, since a newer partition copies from it.
        first = 0 if tenant == EVERY_TENANT else await directory.home(tenant)
        await store.change(first, {field: value}, merge=merge)
        others = (await directory.partitions(None if tenant == EVERY_TENANT else tenant))[1:]
        await asyncio.gather(*(store.change(partition, {field: value}, merge=merge) for partition in others))


def _pause_field(tenant: str, tool: str | None) -> str:
    if tool is None:
        return f"paused {tenant}"
    check_outside_tool_name(tool)
    return f"tool {tool} {tenant}"
