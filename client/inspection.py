"""How operators' programs reach a deployment, and what they read of it: `doctor`, `top`, `/metrics`, `/readyz`."""

import asyncio
from functools import partial
from typing import Any, NamedTuple

from redis.exceptions import RedisError, ResponseError

from interlock.broker.stores.connection import Connection
from interlock.broker.transport.durability import durability_problems, is_managed, is_too_old
from interlock.broker.transport.needs import unmet_need
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.broker.transport.topology import SOCKET_TIMEOUT
from interlock.broker.transport.trouble import SILENT, diagnose
from interlock.broker.transport.urls import read_url
from interlock.client.async_client import AsyncClient
from interlock.client.key_survey import KeySurvey, survey_keys
from interlock.schemas import ids
from interlock.schemas.errors import InterlockError, Trouble
from interlock.schemas.journal import Chain
from interlock.schemas.listings import owned_by
from interlock.schemas.text import unquoted

_REQUESTS_TRIED = 10_000


class Primary(NamedTuple):
    """A Redis server's INFO, and what follows from it. `risks` are the ways in which it could lose runs."""

    info: dict[str, Any]
    too_old: bool
    risks: list[str]
    managed: bool


class Growth(NamedTuple):
    """Counts of runs."""

    a_day: int
    in_redis: int
    moved: int


async def primaries(client: AsyncClient) -> list[Primary]:
    infos = await client.connection.runner.topology.on_primaries("INFO")
    return [Primary(info, is_too_old(info), durability_problems(info), is_managed()) for info in infos]


async def refused_commands(client: AsyncClient) -> Trouble | None:
    return await unmet_need(client.connection.runner)


async def lax_fsync_policies(client: AsyncClient) -> list[str]:
    """The `appendfsync` settings in use under which a power cut can lose a write. None where CONFIG is refused."""
    try:
        settings = await client.connection.runner.topology.on_primaries("CONFIG GET", "appendfsync")
    except ResponseError:
        return []
    return sorted({value for each in settings for value in each.values()} - {"always"})


async def try_keys(client: AsyncClient, chain: Chain) -> KeySurvey:
    return await survey_keys(client.connection, chain, requests=_REQUESTS_TRIED)


def checked_url(typed: str | None) -> str:
    """Empty if none was typed. Raises `ConfigurationError` for a malformed one, and connects to nothing."""
    if url := unquoted(typed or ""):
        read_url(url)
    return url


def give_up_after(client: AsyncClient, seconds: float) -> None:
    """On this event loop, the client's calls fail once Redis has been away for so long."""
    client.connection.runner.patience = seconds


async def probe(connection: Connection, *, within: float = SOCKET_TIMEOUT) -> Trouble | None:
    """Reads, then writes to each primary and waits for its replicas: a server may answer reads and stall every run."""
    runner = connection.runner
    try:
        async with asyncio.timeout(within):
            partitions = (*range((await connection.directory.read()).partitions), DIRECTORY)
            one_for_each = {await runner.topology.server_of(runner.prefix(each)): each for each in partitions}
            await asyncio.gather(*map(connection.replicas.try_write, one_for_each.values()))
    except (RedisError, OSError, InterlockError) as error:
        return diagnose(error) or diagnose(error.__cause__) or SILENT
    return None


async def growth(client: AsyncClient) -> Growth:
    """By the runs of the last day."""
    connection, day = client.connection, 86_400_000
    since = ids.first_run_id_at(connection.runner.now(DIRECTORY) - day)
    recent = kept = moved = 0
    for partition in await connection.directory.partitions(None):
        start, runs = (
            f"run_{partition}_{ids.time_order(since)}",
            partial(connection.lists.groups, partition, owned_by(), runs=True),
        )
        recent += sum(size for _, size in await runs(start=start, cold=True))
        here = sum(size for _, size in await runs())
        kept, moved = kept + here, moved + sum(size for _, size in await runs(cold=True)) - here
    return Growth(recent, kept, moved)
