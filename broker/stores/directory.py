"""What is not in any partition: where each tenant lives, and which agents there are."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, structs

from interlock.broker.stores.placement import Place, Shards, place_among
from interlock.broker.stores.runs import by_name, read_hash
from interlock.broker.stores.settings import SettingsStore
from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.schemas.codec import dumps
from interlock.schemas.errors import ConfigurationError, ErrorCode, StateError
from interlock.schemas.ids import new_token
from interlock.schemas.tenants import EVERY_TENANT, Tenant
from interlock.schemas.text import unquoted

MAX_PARTITIONS = 1024
_FRESH_FOR = 2.0


class AgentCard(Struct, frozen=True, omit_defaults=True):
    """What a client, which has no agent code, needs to know of an agent."""

    on_busy: Literal["enqueue", "reject", "interrupt"] = "enqueue"
    tools: tuple[str, ...] = ()
    effects: dict[str, str] = {}  # of the tools that are marked
    lapse: float | None = None  # a gateway's
    secret_tools: tuple[str, ...] = ()  # a gateway's, whose arguments must be encrypted


class Published(NamedTuple):
    """`cards` are of every agent that was ever published, since its runs may still be there."""

    partitions: int
    cards: dict[str, AgentCard]
    retired: frozenset[str]

    @property
    def served(self) -> list[str]:
        return sorted(self.cards.keys() - self.retired)

    def lacks(self, agent: str) -> bool:
        return bool(self.cards) and (agent not in self.cards or agent in self.retired)


class Directory:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner
        self._placed: dict[str, Shards] = {}
        self._prepared = {0}
        self._preparing = asyncio.Lock()
        self._published = Published(1, {}, frozenset())
        self._read_at = -_FRESH_FOR

    async def read(self) -> Published:
        partitions, agents, retired = await self._runner.call("read_directory", DIRECTORY, {})
        cards = {name: msgspec.json.decode(card, type=AgentCard) for name, card in by_name(agents).items()}
        self._published = Published(partitions, cards, msgspec.json.decode(retired, type=frozenset[str]))
        self._read_at = time.monotonic()
        return self._published

    async def card(self, agent: str) -> AgentCard:
        """Any name passes while nothing is published, so that runs can be queued before the first worker starts."""
        published = self._published
        if published.lacks(agent) or not published.cards or time.monotonic() - self._read_at > _FRESH_FOR:
            published = await self.read()
        if published.lacks(agent):
            lately = " any more" if agent in published.retired else ""
            others = f", or use one of: {', '.join(published.served)}" if published.served else ""
            raise StateError(
                f"no worker serves an agent named {agent!r}{lately}; start one that does{others}",
                code=ErrorCode.UNKNOWN_AGENT,
            )
        return published.cards.get(agent, AgentCard())

    async def publish(self, cards: dict[str, AgentCard]) -> None:
        agents = {name: dumps(card) for name, card in cards.items()}
        await self._runner.call("publish_agents", DIRECTORY, {"agents": agents})

    async def home(self, tenant: str) -> int:
        """The tenant's first partition, which is chosen now if it has none."""
        return (await self._shards(tenant)).partitions[0]

    async def place(self, tenant: str, session: str | None = None, idempotency: str | None = None) -> Place:
        """For a run or a message. If that partition says that it is misplaced, call `forget` and ask again."""
        shards = await self._shards(tenant)
        if len(shards.partitions) == 1:
            return Place(shards.partitions[0], 1)
        return await place_among(self._runner, shards, session, idempotency)

    def forget(self, tenant: str) -> None:
        self._placed.pop(tenant, None)

    async def spread(self, tenant: str, count: int) -> None:
        """Gives the tenant at least so many partitions, each on the server that has the fewest of them."""
        await self.home(tenant)
        while (shards := await self._read_shards(tenant, needs=count)) and len(shards.partitions) < count:
            every, chosen = await self.partitions(None), list(shards.partitions)
            servers = [await self._runner.topology.server_of(self._runner.prefix(each)) for each in every]
            while len(chosen) < count:
                load = Counter(servers[each] for each in chosen)
                free = (each for each in every[chosen[0] :] + every[: chosen[0]] if each not in chosen)
                chosen.append(min(free, key=lambda each: load[servers[each]]))
            await self._furnish(tenant, chosen)
            more = Shards(tuple(chosen), (*shards.counts, count), marked=False)
            await self._read_shards(tenant, shards=dumps(more), were=dumps(shards) if shards.counts[1:] else "")
        self.forget(tenant)
        await self._shards(tenant)

    async def _shards(self, tenant: str) -> Shards:
        """Ready for use. Whoever first finds new ones marks them, since their maker may have died."""
        shards = self._placed.get(tenant) or await self._read_shards(tenant, partitions=self._configured_partitions())
        assert shards is not None
        if not shards.marked:
            await self._furnish(tenant, list(shards.partitions))
            for place, partition in enumerate(shards.partitions):
                mark = {"tenant": tenant, "place": place, "count": len(shards.partitions)}
                await self._runner.call("mark_shard", partition, mark)
            await self._read_shards(tenant, shards=dumps(structs.replace(shards, marked=True)), were=dumps(shards))
            return await self._shards(tenant)
        for partition in shards.partitions:
            await self.prepare(partition)
        return shards

    async def _furnish(self, tenant: str, partitions: list[int]) -> None:
        """Gives the others the tenant's settings and pauses, and has them refuse starts under older rules."""
        revision, *_ = await self._runner.call("read_rules", DIRECTORY, {"known": 0})
        for partition in partitions[1:]:
            await self.prepare(partition)
            await SettingsStore(self._runner).inherit(partition, tenant, source=partitions[0])
            await self._runner.call("stamp_rules", partition, {"revision": int(revision), "token": new_token()})

    async def _read_shards(self, tenant: str, **change: object) -> Shards | None:
        first, stored = await self._runner.call("place_tenant", DIRECTORY, {"tenant": tenant} | change)
        if first < 0:
            return None
        self._placed[tenant] = shards = msgspec.json.decode(stored, type=Shards) if stored else Shards((first,))
        return shards

    async def prepare(self, partition: int) -> None:
        """Makes sure that a partition, which may be new, has the settings and pauses that hold for every tenant."""
        if partition not in self._prepared:
            async with self._preparing:
                if partition not in self._prepared:
                    await SettingsStore(self._runner).inherit(partition)
                    self._prepared.add(partition)

    async def declare(self, tenants: Mapping[str, Tenant], agents: list[str]) -> None:
        """Stores what an app's code says, in place of what it said before. An app is known by its agents."""
        named = [name for name in tenants if name != EVERY_TENANT]
        await asyncio.gather(*(self.spread(name, tenants[name].shards) for name in named))
        for partition in await self.partitions(None):
            mine = (name for name in tenants if name == EVERY_TENANT or partition in self._placed[name].partitions)
            here = {name: tenants[name] for name in mine}
            await SettingsStore(self._runner).declare(partition, here, agents)

    async def partitions(self, tenant: str | None) -> list[int]:
        """Where to look for a tenant's data, or for everyone's."""
        if tenant is None:
            return list(range((await self.read()).partitions))
        shards = await self._read_shards(tenant)
        return list(shards.partitions) if shards else []

    async def known_partitions(self, tenant: str, including: int) -> tuple[int, ...]:
        """As last read, which may be too few. The first never changes."""
        shards = self._placed.get(tenant)
        if shards is None or including not in shards.partitions:
            shards = await self._read_shards(tenant)
        return shards.partitions if shards else (including,)

    async def tenants(self) -> dict[str, tuple[int, ...]]:
        """Every tenant, with its partitions."""
        placed = await read_hash(self._runner, DIRECTORY, "tenants", in_pages=True)
        spread = await read_hash(self._runner, DIRECTORY, "shards", in_pages=True)
        shards = {name: msgspec.json.decode(each, type=Shards).partitions for name, each in spread.items()}
        return {name: (int(partition),) for name, partition in placed.items()} | shards

    def _configured_partitions(self) -> int:
        setting = unquoted(os.environ.get("INTERLOCK_PARTITIONS", "")) or str(self._runner.topology.default_partitions)
        if not setting.isdecimal() or not 1 <= int(setting) <= MAX_PARTITIONS:
            raise ConfigurationError(f"INTERLOCK_PARTITIONS must be from 1 to {MAX_PARTITIONS}, not {setting!r}")
        return int(setting)
