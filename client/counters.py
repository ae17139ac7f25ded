"""The whole deployment at a glance, read with one script for each partition."""

import asyncio
from collections import defaultdict
from typing import Any

from msgspec import Struct, field

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import by_name
from interlock.schemas.steps import ANY_AGENT, NOTIFY, Stage, lane


class LaneCounters(Struct):
    """`age` is the seconds for which the oldest of the steps that are next in turn has waited."""

    stage: str
    agent: str
    waiting: int = 0
    in_flight: int = 0
    age: float = 0
    dead_letters: int = 0


class TenantCounters(Struct, frozen=True):
    tenant: str
    usage: dict[str, float]
    active: int
    queued: int
    pending: int
    paused: bool
    held: int


class Counters(Struct):
    """`agents` are the published ones. `tenants` are the configured ones, and the fields from there on are totals."""

    agents: list[str]
    lanes: list[LaneCounters] = []
    requests_pending: int = 0
    oldest_request_age: float = 0
    tenants: list[TenantCounters] = []
    runs_held: int = 0
    counts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    tallies: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    usage: dict[str, float] = field(default_factory=lambda: defaultdict(float))


async def read_counters(connection: Connection, *, totals: bool = False) -> Counters:
    """Sums all partitions. If any of them cannot be read it raises, since a part would pass for the whole."""
    runner = connection.unconfined("cannot read the deployment").runner
    listing = await connection.directory.read()
    counters = Counters(sorted(listing.cards))
    known = [lane(stage, agent) for stage in (*Stage, NOTIFY) for agent in counters.agents]
    known += [lane(Stage.APPROVAL, ANY_AGENT), lane(NOTIFY, ANY_AGENT)]
    input = {"lanes": known, "totals": totals}
    replies = await asyncio.gather(*(runner.call("read_counters", at, input) for at in range(listing.partitions)))

    lanes: dict[bytes, LaneCounters] = {}
    shards: dict[str, list[list[Any]]] = defaultdict(list)
    for rows, pending, oldest, counts, tallies, usage, tenants, held in replies:
        for name, waiting, in_flight, age, dead_letters in rows:
            stage, _, agent = name.decode().partition(":")
            summed = lanes.setdefault(name, LaneCounters(stage, agent))
            summed.waiting += waiting
            summed.in_flight += in_flight
            summed.age = max(summed.age, age / 1000)
            summed.dead_letters += dead_letters
        counters.requests_pending += pending
        counters.runs_held += held
        counters.oldest_request_age = max(counters.oldest_request_age, oldest / 1000)
        for sums, flat in ((counters.counts, counts), (counters.tallies, tallies), (counters.usage, usage)):
            for counted, amount in _numbers(flat).items():
                sums[counted] += amount
        for tenant, *row in tenants:
            shards[tenant.decode()].append(row)
    counters.tenants = [_summed(tenant, rows) for tenant, rows in shards.items()]
    counters.lanes = list(lanes.values())
    return counters


def _summed(tenant: str, shards: list[list[Any]]) -> TenantCounters:
    usages, *counts = zip(*shards, strict=True)
    active, queued, requests, paused, held = map(sum, counts)
    spent = list(map(_numbers, usages))
    usage = {name: sum(each.get(name, 0) for each in spent) for its in spent for name in its}
    return TenantCounters(tenant, usage, active, queued, requests, bool(paused), held)


def _numbers(flat: list[bytes]) -> dict[str, float]:
    return {name: float(value) for name, value in by_name(flat).items() if name != "latest"}  # a request, in tallies
