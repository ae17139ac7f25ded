"""Starting a call whose `exclusive` key, rate limit or grant is in another partition than its run.

The first two are in the tenant's first partition, and a grant is where it was given. Each is taken there before the
commit, so none is used more than it allows. A key whose commit did not follow is freed once its run has moved on.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from interlock.broker.stores.directory import Directory
from interlock.broker.stores.runs import Committed, RunStore, given, read_hash
from interlock.broker.transport.replicas import Proof
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas import ids
from interlock.schemas.commit import Commit
from interlock.schemas.errors import InterlockError
from interlock.schemas.grants import run_of_grant
from interlock.schemas.parts import Head
from interlock.schemas.run import Lock, Run


class Claims:
    def __init__(self, runner: ScriptRunner, runs: RunStore, directory: Directory) -> None:
        self._runner, self._runs, self._directory = runner, runs, directory

    async def shards_of(self, run: Run) -> tuple[int, ...]:
        return await self._directory.known_partitions(run.scope.tenant, ids.partition_of(run.id))

    async def commit(self, commit: Commit, before: Head, run: Run) -> Committed:
        """As `RunStore.commit`."""
        own, (first, *others) = ids.partition_of(run.id), await self.shards_of(run)
        was = before.run
        call = f"{run.id}-{was.turn_seq}-{was.usage.tool_calls}-{sum(each.starts for each in was.calls)}"
        claim = {"call": call, "token": ids.new_token(), "version": before.version}
        taken = given(lock=commit.lock, rate=commit.rate) if others else {}
        if taken:
            if refusal := await self._claim(first, claim | taken):
                return Committed("refused", refusal, before)
            commit.lock = commit.rate = None
        granted_in = commit.spends and run_of_grant(commit.spends)
        refusal = ""
        if granted_in and (partition := ids.partition_of(granted_in[1])) != own:
            spending = {"call": f"{call}-{commit.spends}", "token": ids.new_token(), "spends": commit.spends}
            refusal, commit.spends = await self._claim(partition, spending), None
        result = Committed("refused", refusal, before) if refusal else await self._runs.commit(commit, before, run)
        if taken and result.outcome == "refused":
            locks = [lock for lock in [taken.get("lock")] if lock and lock not in _held_by(was)]
            await self._runner.call("unclaim", first, claim | taken | {"locks": locks})
        if commit.unlocks and own != first and result.outcome == "ok":
            await self._runner.call("unclaim", first, {"locks": commit.unlocks, "version": before.version})
        return result

    async def free_abandoned_keys(self, partitions: Iterable[int]) -> None:
        """Those whose worker died before a commit or just after one, or whose run has been deleted."""

        async def look_at(partition: int) -> None:
            with suppress(InterlockError):  # a partition that is away holds up no other
                for key, lent in (await read_hash(self._runner, partition, "lent")).items():
                    holder, version, _ = lent.split()
                    lock, head = Lock(key, holder), await self._runs.load(holder.partition("-")[0])
                    if head is None or (head.version != int(version) and lock not in _held_by(head.run)):
                        await self._runner.call("unclaim", partition, {"locks": [lock], "version": int(version)})

        await asyncio.gather(*map(look_at, partitions))

    async def _claim(self, partition: int, input: dict[str, Any]) -> str:
        async def write() -> tuple[str, Proof | None]:
            refusal = (await self._runner.call("claim", partition, input)).decode()
            return refusal, None if refusal else {"sent": input["token"]}

        return await self._runs.replicas.secure(partition, "the claim", write)


def _held_by(run: Run) -> list[Lock | None]:
    return [*run.locks.values(), *(call.lock for call in run.calls)]
