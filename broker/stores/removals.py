"""Typed calls to the scripts that delete."""

from interlock.broker.cold.reader import Lasting
from interlock.broker.stores.decision_stream import receipt_key
from interlock.broker.stores.runs import given
from interlock.schemas import ids
from interlock.schemas.commit import Entry
from interlock.schemas.request_index import open_entries
from interlock.schemas.run import Run
from interlock.schemas.scope import Scope


class RemovalStore(Lasting):
    async def sweep(
        self,
        partition: int,
        *,
        agents: list[str],
        payloads: float | None,
        runs: float | None,
        sessions: float | None,
        note: str,
    ) -> bool:
        """Ages are in seconds. True if more is due than one sweep takes on."""
        ages = {"payloads": payloads, "runs": runs, "sessions": sessions}
        input = {name: round(age * 1000) for name, age in ages.items() if age is not None}
        return bool(await self._runner.call("sweep", partition, input | {"agents": agents, "note": note}))

    async def keep_run(self, run: Run, entry: Entry, *, ended_at: int) -> None:
        input = {"entry": entry, "run": run.id, "agent": run.agent, "ended_at": ended_at}
        await self._runner.call("keep_run", ids.partition_of(run.id), input)

    async def delete_run(self, run: Run, *, version: int) -> bool:
        """False if the run has changed since this version."""
        locks = [*run.locks.values(), *(call.lock for call in run.calls if call.lock)]
        session = run.scope.key() if run.in_session and not run.ended else None
        input = given(run=run.id, version=version, locks=locks, session=session)
        input |= {"requests": [each.listing for each in run.requests], "entries": open_entries(run, run.requests)}
        entries = await self._cold.call("delete_run", ids.partition_of(run.id), input)
        for entry in entries or ():
            await self._runner.topology.redis.delete(receipt_key(self._runner.address.namespace, entry.decode()))
        return isinstance(entries, list)

    async def delete_session(self, partition: int, scope: Scope) -> None:
        await self._cold.call("delete_session", partition, {"tenant": scope.tenant, "key": scope.key()})

    async def forget_tenant(self, partition: int, tenant: str) -> None:
        await self._runner.call("forget_tenant", partition, {"tenant": tenant})
