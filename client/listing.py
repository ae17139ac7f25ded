"""Pages of runs and of open requests, merged across partitions."""

import asyncio
import heapq
from collections import Counter
from collections.abc import AsyncIterator, Callable
from itertools import islice
from typing import Any, TypeVar

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE
from interlock.client.request_streams import Shelves
from interlock.schemas import ids
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.listings import owned_by
from interlock.schemas.request_index import Fact
from interlock.schemas.requests import PendingAction, RequestKind, listing_of
from interlock.schemas.results import RunSummary
from interlock.schemas.run import RunStatus
from interlock.schemas.text import person_key

T = TypeVar("T")


async def runs(
    connection: Connection,
    tenant: str | None,
    scope: str,
    *,
    status: RunStatus | None,
    agent: str | None,
    after: str | None = None,
    limit: int | None,
) -> list[RunSummary]:
    last = after and ids.parse_run_id(after)
    if after is not None and not last:
        raise StateError(f"after must be a run's id, not {after!r:.80}", code=ErrorCode.UNKNOWN_RUN)

    def read(partition: int, agent: str | None, count: int) -> AsyncIterator[RunSummary]:
        return connection.lists.runs(partition, scope, agent=agent, status=status, after=last, count=count)

    return await _merged(
        connection, tenant, agent, read, limit, key=lambda run: ids.time_order(run.run_id), reverse=True
    )


async def pending(
    connection: Connection,
    tenant: str | None,
    *,
    agent: str | None,
    tool: str | None,
    kind: RequestKind | None,
    user: str | None,
    after: PendingAction | None,
    limit: int | None,
) -> list[PendingAction]:
    if user is not None and tenant is None:
        raise ValueError("a user is one tenant's, so name the tenant too")
    lists, start = connection.lists, _listing(after) if after else None

    async def filtered(partition: int, agent: str | None, count: int) -> AsyncIterator[PendingAction]:
        shelves, last = Shelves(connection, [partition], tenant, start, None), start
        streams = [each for each in await shelves.open() if each.shelf.is_among(agent, tool, kind)]
        if user is not None:
            streams = await shelves.having(streams, Fact.REQUESTER, person_key(user))
        while last != "":
            listings, last = await lists.walk([partition], [each.groups for each in streams], after=last, count=count)
            for run, request in (await lists.still_open(listings)).values():
                yield run.show(request)

    def read(partition: int, agent: str | None, count: int) -> AsyncIterator[PendingAction]:
        if agent is tool is kind is user is None:
            return lists.pending(partition, tenant, after=start, count=count)
        return filtered(partition, agent, count)

    return await _merged(connection, tenant, agent, read, limit, key=_listing)


async def run_counts(connection: Connection, user: str | None, before: str | None) -> Counter[tuple[str, str]]:
    """The runs of the connection's tenant by agent and status, of all or of those older than the id `before`."""
    counts: Counter[tuple[str, str]] = Counter()
    for partition in await connection.directory.partitions(connection.tenant):
        end = before and f"run_{partition}_{ids.time_order(before)}"
        for group, size in await connection.lists.groups(
            partition, owned_by(connection.tenant, user), runs=True, end=end, cold=True
        ):
            _, agent, status, _ = group.split("\t")
            if connection.reaches(agent):
                counts[agent, status] += size
    return counts


async def first(limit: int | None, items: AsyncIterator[T]) -> list[T]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) == limit:
            break
    return found


def _listing(action: PendingAction) -> str:
    return listing_of(round(action.opened_at * 1000), action.id)


async def _merged(
    connection: Connection,
    tenant: str | None,
    agent: str | None,
    read: Callable[[int, str | None, int], AsyncIterator[T]],
    limit: int | None,
    **order: Any,
) -> list[T]:
    if limit is not None and (type(limit) is not int or limit < 0):
        raise ValueError(f"limit must be a whole number of 0 or more, or None, not {limit!r:.80}")
    partitions = [] if limit == 0 else await connection.directory.partitions(tenant)
    agents = [agent] if connection.only is None else [name for name in connection.only if agent in (None, name)]
    sources = (read(partition, name, min(limit or PAGE, PAGE)) for partition in partitions for name in agents)
    found = await asyncio.gather(*(first(limit, source) for source in sources))
    return list(islice(heapq.merge(*found, **order), limit))
