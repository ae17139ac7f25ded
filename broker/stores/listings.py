"""Typed calls to the scripts that list runs and requests."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from msgspec import DecodeError

from interlock.broker.cold.index import ColdIndex
from interlock.broker.cold.reader import Cold
from interlock.broker.stores.runs import PAGE, RunStore, given
from interlock.broker.stores.workers import WorkerStore
from interlock.schemas import ids
from interlock.schemas.journal import Kind
from interlock.schemas.listings import Listing
from interlock.schemas.request_index import Group, closed_entry, open_entries
from interlock.schemas.requests import PendingAction, Request
from interlock.schemas.results import RunSummary
from interlock.schemas.run import LIVE, Run, RunStatus, decode_run

# What one script takes on, which is a few milliseconds' work.
_SEEKS = 1500
_STREAMS_AT_ONCE = 200


class ListStore:
    """A method that yields does so until the index ends, and reads `count` at a time."""

    def __init__(self, cold: Cold, runs: RunStore) -> None:
        self._runner = cold.runner
        self._cold = ColdIndex(cold)
        self._runs = runs
        self._indexing: dict[int, asyncio.Task[None]] = {}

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
        cold: bool = True,
    ) -> AsyncIterator[RunSummary]:
        """`after` may be a run of any partition. Without `cold`, only what is in Redis."""
        after = after and f"run_{partition}_{ids.time_order(after)}"
        query = given(scope=scope, agent=agent, kind=status, count=count, ascending=oldest_first)
        read, more = self._indexed, True
        while more:
            more, rows = await read("list_page", partition, query | given(after=after))
            read = self._indexed_lately
            found = {id.decode(): (core, listed.decode() == RunStatus.INTERRUPTED) for id, listed, core in rows}
            page = list(found)
            # After Redis's page, so that a run which moves meanwhile is in one of the two.
            if cold and status not in LIVE and (groups := await self._cold.groups(partition, term=scope)):
                groups = {name: packs for name, packs in groups.items() if _is_of(name, agent, status)}
                until = page[-1] if more and page else None
                moved = await self._cold.walk(partition, groups, after, until, count, descending=not oldest_first)
                page = sorted({*page, *moved}, reverse=not oldest_first)
                more, page = more or len(page) >= count, page[:count]
                moved = [id for id in page if id not in found]
                heads = await asyncio.gather(*map(self._runs.stored, moved))
                found |= {id: (head[1], False) for id, head in zip(moved, heads, strict=True) if head}
            for after in page:
                if after in found:
                    summary = RunSummary.summing_up(decode_run(found[after][0]), found[after][1])
                    if status in (None, summary.status):
                        yield summary

    async def pending(
        self, partition: int, tenant: str | None, *, after: str | None = None, count: int = PAGE
    ) -> AsyncIterator[PendingAction]:
        """Oldest first. `after` is a request's listing."""
        query = given(tenant=tenant, after=after, count=count, requests=True, ascending=True)
        async for rows in self._pages(partition, query):
            for run, request in (await self.still_open(listing.decode() for (listing,) in rows)).values():
                yield run.show(request)

    async def still_open(self, listings: Iterable[str]) -> dict[str, tuple[Run, Request]]:
        wanted = {listing: listing.partition(" ")[2] for listing in listings}
        heads = await asyncio.gather(*map(self._runs.load, {ids.locate_request(each)[0] for each in wanted.values()}))
        found = {each.id: (head.run, each) for head in heads if head for each in head.run.requests}
        return {listing: found[name] for listing, name in wanted.items() if name in found}

    async def groups(
        self,
        partition: int,
        term: str,
        *,
        runs: bool = False,
        start: str | None = None,
        end: str | None = None,
        again: bool = False,
        cold: bool = False,
    ) -> list[tuple[str, int]]:
        """The groups under a term or scope, and how many members each has between `start` and `end`.

        With `again`, the caller has just read this index, so runs of format 1 are in it. With `cold`, what has
        moved counts too.
        """
        query = given(term=term, requests=not runs, to=end) | given(**{"from": start})
        after, found = await (self._indexed_lately if again else self._indexed)("list_groups", partition, query)
        while after:
            after, more, _ = await self._runner.call("list_groups", partition, query | {"after": after.decode()})
            found += more
        sizes = Counter({group.decode(): size for group, size in found})
        if cold and (groups := await self._cold.groups(partition, term=term)):
            sizes += Counter(await self._cold.sizes(partition, groups, start, end))
        return list(sizes.items())

    async def walk(
        self,
        partitions: Sequence[int],
        streams: Sequence[Sequence[Sequence[Group]]],
        *,
        after: str | None,
        count: int,
        descending: bool = False,
        closed: bool = False,
    ) -> tuple[list[str], str]:
        """Up to `count` listings, and that to go on after, which is empty at the end; see walk_groups.lua.

        A stream of `closed` requests is one group, some of whose members may have moved.
        """
        named = [[[group.prefix for group in groups] for groups in stream] for stream in streams]
        query = given(after=after, count=count, descending=descending, seeks=_SEEKS)
        batches = (named[at : at + _STREAMS_AT_ONCE] for at in range(0, len(named), _STREAMS_AT_ONCE))
        calls = (
            self._runner.call("walk_groups", partition, query | {"streams": batch})
            for batch in batches
            for partition in partitions
        )
        replies = await asyncio.gather(*calls)
        reached = (max if descending else min)((last.decode() for _, last in replies if last), default="")
        listings = {each.decode() for listings, _ in replies for each in listings}
        wanted = {within[0] for within, _ in named} if closed else ()
        for partition, term in product(partitions, {name.partition("\t")[0] for name in wanted}):
            groups = await self._cold.groups(partition, term=term)
            groups = {name: packs for name, packs in groups.items() if name in wanted}
            listings.update(await self._cold.walk(partition, groups, after, reached, count + 1, descending=descending))
        found = sorted(listings, reverse=descending)
        found = [each for each in found if not reached or (each >= reached if descending else each <= reached)]
        return found[:count], found[count - 1] if len(found) > count else reached

    async def index_older_runs(self, partition: int) -> None:
        await self._indexed("list_page", partition, {"scope": "", "count": 0})

    async def _indexed_lately(self, script: str, partition: int, query: dict[str, Any]) -> list[Any]:
        return list(await self._runner.call(script, partition, query))[:-1]

    async def _indexed(self, script: str, partition: int, query: dict[str, Any]) -> list[Any]:
        *reply, unindexed = await self._runner.call(script, partition, query)
        if unindexed:
            if partition not in self._indexing:  # a page reads several lists at once
                self._indexing[partition] = task = asyncio.create_task(self._index_format_1(partition))
                task.add_done_callback(lambda _: self._indexing.pop(partition))
            await asyncio.shield(self._indexing[partition])
            *reply, _ = await self._runner.call(script, partition, query)
        return list(reply)

    async def _pages(self, partition: int, query: dict[str, Any]) -> AsyncIterator[list[list[bytes]]]:
        more, rows = await self._indexed("list_page", partition, query)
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
                run, is_old = head.run, head.run.format == 1
                input = given(
                    run=run_id,
                    version=head.version,
                    listing=Listing.of(run, whole=True),
                    history=await self._history(run),
                    entries=open_entries(run, run.requests) if is_old else None,
                    final=upgraded or run.ended or not is_old,
                )
                if await self._runner.call("index_format_1", partition, input):
                    return

        after = ""
        while page := await self._runner.call("list_format_1", partition, {"after": after, "count": PAGE}):
            await asyncio.gather(*(index(each.decode()) for each in page))
            after = page[-1].decode()

    async def _history(self, run: Run) -> list[str]:
        entries = []
        with suppress(DecodeError):  # one damaged journal must not hide every list
            async for record in self._runs.journal(run.id):
                if record.kind is Kind.REQUEST_SETTLED:
                    entries.append(closed_entry(run, record))
        return entries


def _is_of(group: str, agent: str | None, status: RunStatus | None) -> bool:
    _, its_agent, its_status, _ = group.split("\t")
    return agent in (None, its_agent) and status in (None, its_status)
