"""A worker's copy of the rules. Redis refuses a start that was cleared under an older copy than its own."""

import asyncio
from typing import NamedTuple

from cachetools import LRUCache

from interlock.agents.rules.file import compiled
from interlock.agents.rules.ruleset import RuleSet
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.stores.rules import InForce, RuleStore
from interlock.schemas.asks import policy_of
from interlock.schemas.errors import ConfigurationError, InterlockError
from interlock.schemas.run import Run
from interlock.schemas.tenants import EVERY_TENANT

_POLL = 0.5  # for a bell that was lost
_TENANTS_AT_HAND = 1000
_CACHED_RULES = 50_000


class Rules(NamedTuple):
    revision: int
    sets: tuple[RuleSet, ...] = ()


class RuleBook:
    def __init__(self, scheduler: Scheduler, store: RuleStore) -> None:
        self._scheduler = scheduler
        self._store = store
        self._index: dict[str, InForce] = {}
        self._by_tenant: dict[str, Rules] = {}
        self._read = 0  # the directory's revision, as last read
        self._revision = self._expected = 0
        self._reading, self._compiling = asyncio.Lock(), asyncio.Lock()
        self._sets: LRUCache[tuple[str, InForce], RuleSet] = LRUCache(_CACHED_RULES, lambda each: len(each.rules) + 1)

    async def start(self) -> None:
        self._scheduler.listener.add("rules", lambda revision: self.expect(int(revision or 0)))
        await self._refresh()
        self._scheduler.repeat(self._refresh, _POLL)

    def expect(self, revision: int) -> None:
        """Nothing more is ruled on until the rules have been read that are at least this new."""
        self._expected = max(self._expected, revision)

    async def governing(self, run: Run) -> Rules:
        """Raises `ConfigurationError` if this worker cannot evaluate them, which leaves the step to another."""
        if self._expected > self._revision:
            await self._refresh(if_behind=True)
        revision, index = self._revision, self._index
        if (known := self._by_tenant.get(run.scope.tenant)) and policy_of(run.agent) is None:
            return known
        # An ask runs nothing, and a freeze must not stop the ask that would lift it.
        if not index or policy_of(run.agent) is not None:
            return Rules(revision)
        keys = [(whose, index[whose]) for whose in (EVERY_TENANT, run.scope.tenant) if whose in index]
        sets = [self._sets.get(key) or await self._compiled(*key) for key in keys]
        rules = Rules(revision, tuple(each for each in sets if each.rules))
        if revision == self._revision and len(self._by_tenant) < _TENANTS_AT_HAND:
            self._by_tenant[run.scope.tenant] = rules
        return rules

    async def _refresh(self, *, if_behind: bool = False) -> None:
        async with self._reading:
            if (expected := self._expected) > self._revision or not if_behind:
                self._read, index = await self._store.index(self._read)
                self._index = self._index if index is None else index
                # A failover may have taken back what was expected. What the directory has now is no older.
                revision, self._revision = self._revision, max(self._read, expected)
                if index is not None or revision != self._revision:
                    self._by_tenant.clear()

    async def _compiled(self, whose: str, in_force: InForce) -> RuleSet:
        stored = await self._store.read(whose, in_force.version)
        async with self._compiling:
            if (whose, in_force) not in self._sets:
                try:
                    if stored is None:
                        raise ConfigurationError("they have just been removed")
                    self._sets[whose, in_force] = await asyncio.to_thread(compiled, stored)
                except InterlockError as error:
                    raise ConfigurationError(
                        f"this worker cannot evaluate the rules, so it runs no call: {error}"
                    ) from None
            return self._sets[whose, in_force]
