"""Typed calls to the scripts that list runs and requests."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from interlock.broker.stores.runs import PAGE, RunStore, given
from interlock.broker.stores.workers import WorkerStore
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.listings import Listing, owned_by
from interlock.schemas.requests import PendingAction
from interlock.schemas.results import RunSummary
from interlock.schemas.run import RunStatus, decode_run


class ListStore:
    """Each method yields until the index ends, and reads `count` at a time."""

    def __init__(self, runner: ScriptRunner, runs: RunStore) -> None:
        self._runner = runner
        self._runs = runs

    async def runs(
        self,
        partition: int,
        scope: str,
        *,
        agent: str | None = None,
        status: RunStatus | None = None,
        after: str | None = None,
        count: int = PAGE,
        oldest_first: bool = False,
    ) -> AsyncIterator[RunSummary]:
        """`after` may be a run of any partition."""
        after = after and f"run_{partition}_{ids.time_order(after)}"
        query = given(scope=scope, agent=agent, kind=status, after=after, count=count, ascending=oldest_first)
        async for rows in self._pages(partition, query):
            for _, listed, core in rows:
                summary = RunSummary.summing_up(decode_run(core), listed.decode() == RunStatus.INTERRUPTED)
                if status in (None, summary.status):
                    yield summary

    async def pending(
        self,
        partition: int,
        tenant: str | None,
        *,
        agent: str | None = None,
        tool: str | None = None,
        after: str | None = None,
        count: int = PAGE,
    ) -> AsyncIterator[PendingAction]:
        """Oldest first. `after` is a request's listing."""
        query = given(scope=owned_by(tenant), tenant=tenant, agent=agent, kind=tool, after=after, count=count)
        async for rows in self._pages(partition, query | {"requests": True, "ascending": True}):
            wanted = [listing.decode().partition(" ")[2] for (listing,) in rows]
            heads = await asyncio.gather(*map(self._runs.load, {ids.locate_request(each)[0] for each in wanted}))
            still_open = {each.id: (head.run, each) for head in heads if head for each in head.run.requests}
            for run, request in (still_open[each] for each in wanted if each in still_open):
                yield run.show(request)

    async def _pages(self, partition: int, query: dict[str, Any]) -> AsyncIterator[list[list[bytes]]]:
        more, rows, unindexed = await self._runner.call("list_page", partition, query)
        if unindexed:
            await self._index_format_1(partition)
            more, rows, _ = await self._runner.call("list_page", partition, query)
        yield rows
        while more:
            query |= {"after": rows[-1][0].decode()} if rows else {}
            more, rows, _ = await self._runner.call("list_page", partition, query)
            yield rows

    async def _index_format_1(self, partition: int) -> None:
        """A run is indexed once. Only a live one is looked at again, until every worker keeps the indexes."""
        upgraded = min((card.format for card in await WorkerStore(self._runner).live()), default=1) > 1

        async def index(run_id: str) -> None:
            while head := await self._runs.load(run_id):
                listing, final = Listing.of(head.run, whole=True), upgraded or head.run.ended
                input = {"run": run_id, "version": head.version, "listing": listing, "final": final}
                if await self._runner.call("index_format_1", partition, input):
                    return

        after = ""
        while page := await self._runner.call("list_format_1", partition, {"after": after, "count": PAGE}):
            await asyncio.gather(*(index(each.decode()) for each in page))
            after = page[-1].decode()
