"""What is not in any partition: where each tenant lives, and which agents there are."""

import asyncio
import os
import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from interlock.broker.stores.runs import by_name, read_hash
from interlock.broker.stores.settings import SettingsStore
from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.schemas.codec import dumps
from interlock.schemas.errors import ConfigurationError, ErrorCode, StateError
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
        self._placed: dict[str, int] = {}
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

    async def place(self, tenant: str) -> int:
        """The tenant's partition, which is chosen now if it has none."""
        if tenant not in self._placed:
            input = {"tenant": tenant, "partitions": self._configured_partitions()}
            self._placed[tenant] = await self._runner.call("place_tenant", DIRECTORY, input)
        await self.prepare(self._placed[tenant])
        return self._placed[tenant]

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
        placed = dict(zip(named, await asyncio.gather(*map(self.place, named)), strict=True))
        for partition in await self.partitions(None):
            here = {name: each for name, each in tenants.items() if placed.get(name, partition) == partition}
            await SettingsStore(self._runner).declare(partition, here, agents)

    async def partitions(self, tenant: str | None) -> list[int]:
        """Where to look for a tenant's data, or for everyone's."""
        if tenant is None:
            return list(range((await self.read()).partitions))
        if tenant not in self._placed:
            found = await self._runner.call("place_tenant", DIRECTORY, {"tenant": tenant})
            if found < 0:
                return []
            self._placed[tenant] = found
        return [self._placed[tenant]]

    async def tenants(self) -> dict[str, int]:
        """Every tenant, with its partition."""
        placed = await read_hash(self._runner, DIRECTORY, "tenants", in_pages=True)
        return {name: int(partition) for name, partition in placed.items()}

    def _configured_partitions(self) -> int:
        setting = unquoted(os.environ.get("INTERLOCK_PARTITIONS", "")) or str(self._runner.topology.default_partitions)
        if not setting.isdecimal() or not 1 <= int(setting) <= MAX_PARTITIONS:
            raise ConfigurationError(f"INTERLOCK_PARTITIONS must be from 1 to {MAX_PARTITIONS}, not {setting!r}")
        return int(setting)
