"""Trying this process's keys on what is stored."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import NamedTuple

from interlock.broker.stores.runs import PAGE, RunStore
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas.journal import Chain
from interlock.schemas.run import Run, decode_run
from interlock.schemas.vault import Vault


class KeySurvey(NamedTuple):
    """Ids of the runs that need a key which is not here."""

    locked: list[str]
    unverifiable: list[str]


async def survey_keys(
    runner: ScriptRunner, partitions: Iterable[int], vault: Vault, chain: Chain, *, requests: int
) -> KeySurvey:
    """Looks at the runs behind the oldest `requests` of each partition, and at its newest and oldest runs."""
    found = KeySurvey([], [])
    for partition in partitions:
        runs = {run.id: run async for run in waiting_runs(runner, partition, requests)}
        for oldest in (False, True):
            page = await runner.call("list_runs", partition, {"count": PAGE // 4, "oldest": oldest})
            runs |= {run.id: run for run in map(decode_run, page)}
        for run in runs.values():
            if vault.missing_key(run.sealed_values):
                found.locked.append(run.id)
            if run.seal and not (
                chain.has_keys(run.audit_keys) and chain.fits_seal(run.seal, run.id, run.seq, run.chain)
            ):
                found.unverifiable.append(run.id)
    return found


async def waiting_runs(runner: ScriptRunner, partition: int, requests: int) -> AsyncIterator[Run]:
    store, run_ids = RunStore(runner), []
    async with aclosing(store.pending(partition, tenant=None, limit=requests)) as actions:  # type: ignore[type-var]
        async for action in actions:
            run_ids.append(action.run_id)
            if len(run_ids) == requests:
                break
    for head in await asyncio.gather(*map(store.load, dict.fromkeys(run_ids))):
        if head is not None:
            yield head.run
