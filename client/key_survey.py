"""Trying this process's keys on what is stored."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from interlock.broker.stores.listings import ListStore
from interlock.broker.stores.runs import PAGE, RunStore
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.client.listing import first
from interlock.schemas.journal import Chain
from interlock.schemas.listings import owned_by
from interlock.schemas.run import Run
from interlock.schemas.vault import Vault

_FROM_EACH_END = 50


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
        lists = ListStore(runner, RunStore(runner))
        ends = [
            await first(_FROM_EACH_END, lists.runs(partition, owned_by(), oldest_first=way)) for way in (False, True)
        ]
        for run in await waiting_runs(runner, partition, requests, *(each.run_id for end in ends for each in end)):
            if vault.missing_key(run.sealed_values):
                found.locked.append(run.id)
            if run.seal and not (
                chain.has_keys(run.audit_keys) and chain.fits_seal(run.seal, run.id, run.seq, run.chain)
            ):
                found.unverifiable.append(run.id)
    return found


async def waiting_runs(runner: ScriptRunner, partition: int, requests: int, *also: str) -> list[Run]:
    store = RunStore(runner)
    actions = await first(requests, ListStore(runner, store).pending(partition, None, count=min(requests, PAGE)))
    heads = await asyncio.gather(*map(store.load, dict.fromkeys([*(each.run_id for each in actions), *also])))
    return [head.run for head in heads if head]
