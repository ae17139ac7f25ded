"""Reading runs to be examined, which damage must not keep from being shown."""

from interlock.broker.stores.connection import Connection
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.blocking import Client
from interlock.client.run_client import RunClient
from interlock.schemas.run import Run
from interlock.schemas.trail import Trail


async def lineage_of(client: RunClient, run_id: str) -> list[Run]:
    """The run, and the sub-agents' runs whose requests show as its own."""
    connection = client.connection
    return await connection.lineage((await connection.find(run_id)).run)


async def trails_of(client: RunClient, lineage: list[Run]) -> list[Trail]:
    return [await _trail(client.connection, run) for run in lineage]


def examine(client: Client, run_id: str) -> list[Trail]:
    loop = client_loop()
    return loop.run(trails_of(client.aio, loop.run(lineage_of(client.aio, run_id))))


async def _trail(connection: Connection, run: Run) -> Trail:
    """Only up to the head, since a live run may have gone on since its head was read."""
    damaged: list[int] = []
    records = [each async for each in connection.runs.journal(run.id, damaged=damaged) if each.seq <= run.seq]
    return Trail(run, records, damaged)
