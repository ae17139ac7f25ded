"""Reading journals for an audit export, once or as a feed."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE, given
from interlock.schemas import ids
from interlock.schemas.audit import Export, Line
from interlock.schemas.damage import DamagedError
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.journal import Chain
from interlock.schemas.listings import owned_by
from interlock.schemas.run import Run

log = logging.getLogger(__name__)

_POLL = 0.5
_RUNS_PER_TRAILER = 1000


async def export(
    connection: Connection, run_ids: Sequence[str], follow_while: Callable[[], bool] | None = None
) -> AsyncGenerator[Line, None]:
    """The named runs, or all of them. With `follow_while`, new records too, until it returns False."""
    named = list(dict.fromkeys([(await connection.find(run_id)).run.id for run_id in run_ids]))
    reader = _Reader(connection, named)
    if follow_while is None:
        for partition in await reader.partitions():
            async for line in reader.lines(partition, None):
                yield line
    else:
        async for line in reader.follow(follow_while):
            yield line
    yield reader.trailer(final=True)


class _Reader:
    def __init__(self, connection: Connection, named: list[str]) -> None:
        self._connection = connection
        self._named = named
        self._tenant = connection.tenant
        self._export = Export(Chain.from_environment(), tenant=connection.tenant, runs=named)
        self._cursors: dict[int, str] = {}
        self._following = False

    async def partitions(self) -> list[int]:
        if self._named:
            return sorted({ids.partition_of(run_id) for run_id in self._named})
        return await self._connection.directory.partitions(self._tenant)

    def trailer(self, *, final: bool) -> Line:
        return self._export.trailer(self._connection.runner.now(0), final=final)

    async def follow(self, wanted: Callable[[], bool]) -> AsyncIterator[Line]:
        self._following = reachable = first_round = True
        while True:
            last_round = not wanted()
            try:
                for partition in await self.partitions():
                    cursor, changed = await self._changes(partition)
                    async for line in self.lines(partition, changed):
                        yield line
                    self._cursors[partition] = cursor
                reachable = True
            except RedisUnavailableError as error:
                if first_round or last_round:
                    raise
                if reachable:
                    log.warning("the audit feed waits for Redis: %s", error)
                reachable = False
            if last_round:
                return
            if first_round or self._export.unsealed:
                yield self.trailer(final=False)
            first_round = False
            await asyncio.sleep(_POLL)

    async def lines(self, partition: int, changed: list[str] | None) -> AsyncIterator[Line]:
        """What has not been written yet, of the `changed` runs or else of all."""
        async for run in self._heads(partition, changed):
            after = self._export.written.get(run.id)
            if after != run.seq:
                # All of a run is read before any is written, so that an outage cannot leave half of it.
                lines = await self._records(run, after or 0)
                self._export.reached(run)
                for line in lines:
                    yield line
                if self._following and len(self._export.unsealed) >= _RUNS_PER_TRAILER:
                    yield self.trailer(final=False)

    async def _records(self, run: Run, after: int) -> list[Line]:
        """Only up to the head, since a live run may have gone on since its head was read."""
        records = []
        damaged: list[int] = []
        async for record in self._connection.runs.journal(run.id, after=after, damaged=damaged):
            if record.seq > run.seq:
                break
            records.append(record)
        for seq in damaged:
            log.warning("%s, so the export will not verify", DamagedError.of(run.id, seq))
        return [self._export.line(run, record) for record in records]

    async def _heads(self, partition: int, changed: list[str] | None) -> AsyncIterator[Run]:
        runs = self._connection.runs
        if changed is None and not self._named:
            changed = [each.run_id async for each in self._connection.lists.runs(partition, owned_by(self._tenant))]
        wanted = [run_id for run_id in self._named if ids.partition_of(run_id) == partition]
        if changed is not None:
            wanted = [run_id for run_id in changed if not self._named or run_id in wanted]
        for start in range(0, len(wanted), PAGE):
            loads = (runs.load(run_id, tenant=self._tenant) for run_id in wanted[start : start + PAGE])
            for head in await asyncio.gather(*loads):
                if head is not None:
                    yield head.run

    async def _changes(self, partition: int) -> tuple[str, list[str] | None]:
        """A new cursor, and the runs that got records since the old one; None if that is not known."""
        cursor = self._cursors.get(partition)
        changed: list[str] = []
        while True:
            position, *page = await self._connection.runner.call(
                "read_changes", partition, given(after=cursor, count=PAGE)
            )
            cursor = position.decode()
            changed += b" ".join(page).decode().split()
            if len(page) < PAGE:
                return cursor, list(dict.fromkeys(changed)) if page else None
