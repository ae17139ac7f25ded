"""Whether Redis can do what runs need of it. `/readyz` and `doctor` both ask here."""

import asyncio

from redis.exceptions import RedisError

from interlock.broker.stores.connection import Connection
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.broker.transport.topology import SOCKET_TIMEOUT
from interlock.broker.transport.trouble import SILENT, diagnose
from interlock.schemas.errors import InterlockError, Trouble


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
