"""Pages of runs and of open requests, merged across partitions."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable
from itertools import islice
from typing import Any, TypeVar

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE
from interlock.schemas import ids
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.requests import PendingAction, listing_of
from interlock.schemas.results import RunSummary
from interlock.schemas.run import RunStatus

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
    after: PendingAction | None,
    limit: int | None,
) -> list[PendingAction]:
    def read(partition: int, agent: str | None, count: int) -> AsyncIterator[PendingAction]:
        last = _listing(after) if after else None
        return connection.lists.pending(partition, tenant, agent=agent, tool=tool, after=last, count=count)

    return await _merged(connection, tenant, agent, read, limit, key=_listing)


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
