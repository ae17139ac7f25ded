"""Trying this process's keys on what is stored."""

import asyncio
from typing import NamedTuple

from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE
from interlock.client.listing import first
from interlock.schemas.journal import Chain
from interlock.schemas.listings import owned_by
from interlock.schemas.run import Run

_FROM_EACH_END = 50


class KeySurvey(NamedTuple):
    """Ids of the runs that need a key which is not here."""

    locked: list[str]
    unverifiable: list[str]


async def survey_keys(connection: Connection, chain: Chain, *, requests: int) -> KeySurvey:
    """Looks at the runs behind the oldest `requests` of each partition, and at its newest and oldest in Redis."""
    found = KeySurvey([], [])
    for partition in await connection.directory.partitions(None):
        ends = (connection.lists.runs(partition, owned_by(), oldest_first=way, cold=False) for way in (False, True))
        sample = [each.run_id for end in ends for each in await first(_FROM_EACH_END, end)]
        for run in await waiting_runs(connection, partition, requests, *sample):
            if connection.vault.missing_key(run.sealed_values):
                found.locked.append(run.id)
            fits = chain.has_keys(run.audit_keys) and chain.fits_seal(run.seal, run.id, run.seq, run.chain)
            if run.seal and not fits:
                found.unverifiable.append(run.id)
    return found


async def waiting_runs(connection: Connection, partition: int, requests: int, *also: str) -> list[Run]:
    actions = await first(requests, connection.lists.pending(partition, None, count=min(requests, PAGE)))
    heads = await asyncio.gather(*map(connection.runs.load, {*(each.run_id for each in actions), *also}))
    return [head.run for head in heads if head]
