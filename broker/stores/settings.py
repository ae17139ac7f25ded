"""Each partition's settings. A field is `set`, `declared`, `paused`, `shard` or `tool <name>`, and the tenant."""

from collections.abc import Mapping

from interlock.broker.stores.runs import read_hash
from interlock.broker.transport.script_runner import Store
from interlock.schemas.codec import dumps
from interlock.schemas.tenants import EVERY_TENANT, Tenant


class SettingsStore(Store):
    async def read(self, partition: int) -> dict[str, str]:
        return await read_hash(self._runner, partition, "settings")

    async def change(self, partition: int, changes: Mapping[str, str], *, merge: bool = False) -> None:
        await self._runner.call("configure", partition, {"changes": changes, "merge": merge})

    async def paused_tools(self, partition: int) -> list[tuple[str, str]]:
        """Pairs of a tool and the tenant for which it is paused."""
        parts = (field.split(" ", 2) for field in await self.read(partition) if field.startswith("tool "))
        return [(tool, tenant) for _, tool, tenant in parts]

    async def declare(self, partition: int, tenants: Mapping[str, Tenant], agents: list[str]) -> None:
        changes = {f"declared {name}": dumps(each.stored()) for name, each in tenants.items()}
        await self._runner.call("configure", partition, {"changes": changes, "declarers": agents})

    async def inherit(self, partition: int, tenant: str = EVERY_TENANT, *, source: int = 0) -> None:
        """Gives a partition every tenant's settings, or one's, which it lacks if it is newer than they are.

        They change in `source` first, so a copy that was overtaken is noticed and made again.
        """
        copied: dict[str, str] = {}
        while (shared := await self._of(tenant, source)) != copied:
            await self.change(partition, dict.fromkeys(copied, "") | shared)
            copied = shared

    async def _of(self, tenant: str, partition: int) -> dict[str, str]:
        return {
            field: value
            for field, value in (await self.read(partition)).items()
            if field.split(" ", 2 if field.startswith("tool ") else 1)[-1] == tenant and field != f"shard {tenant}"
        }
