"""What an operator reads about a whole deployment, for `doctor`, `top`, `/metrics` and `/readyz`."""

from typing import Any, NamedTuple

from interlock.broker.transport.durability import durability_problems, fsync_policies, is_too_old, server_infos
from interlock.client.async_client import AsyncClient
from interlock.client.key_survey import KeySurvey, survey_keys
from interlock.schemas.journal import Chain
from interlock.schemas.workers import WorkerCard

_REQUESTS_TRIED = 10_000


class Primary(NamedTuple):
    """A Redis server's INFO, and what follows from it. `risks` are the ways in which it could lose runs."""

    info: dict[str, Any]
    too_old: bool
    risks: list[str]


async def live_workers(client: AsyncClient) -> list[WorkerCard]:
    """Oldest first."""
    return await client.connection.workers.live()


async def primaries(client: AsyncClient) -> list[Primary]:
    infos = await server_infos(client.connection.runner)
    return [Primary(info, is_too_old(info), durability_problems(info)) for info in infos]


async def lax_fsync_policies(client: AsyncClient) -> list[str]:
    """The `appendfsync` settings in use under which a power cut can lose a write."""
    return sorted(await fsync_policies(client.connection.runner) - {"always"})


async def try_keys(client: AsyncClient, chain: Chain) -> KeySurvey:
    return await survey_keys(client.connection, chain, requests=_REQUESTS_TRIED)
