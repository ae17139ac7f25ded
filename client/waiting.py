"""Waiting for a run to end or to need a person."""

import math
import time
from collections.abc import Callable

from interlock.broker.stores.connection import Connection
from interlock.schemas import ids
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.run import Run, decode_run

# Notices do the waking. This is for the ones that get lost.
POLL = 5.0


def rests(lineage: list[Run]) -> bool:
    """A run rests if it has ended, or if the deepest child that it waits for waits for a person."""
    return lineage[0].ended or (lineage[-1].resting and not lineage[-1].ended)


def has_ended(lineage: list[Run]) -> bool:
    return lineage[0].ended


async def wait_until(
    connection: Connection, run_id: str, done: Callable[[list[Run]], bool], timeout: float | None
) -> list[Run]:
    """Returns the run and the children that it waits for. Carries on through an outage."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    await connection.listener.ready()
    with connection.listener.mailbox(ids.parse_run_id(run_id) or "") as mailbox:
        version, run, *_ = await connection.find(run_id, watcher=connection.listener.name)
        lineage = await connection.lineage(run)
        while not done(lineage):
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"run {run.id} is still {run.status} after {timeout} seconds")
            notices = await mailbox.take(min(left, POLL))
            heard, _, state = (notices[-1] if notices else b"").partition(b" ")
            try:
                if heard.isdigit() and int(heard) > version:
                    version, run = int(heard), decode_run(state)
                elif not heard.isdigit() or not all(notices):
                    version, run, *_ = await connection.find(run_id, watcher=connection.listener.name)
                lineage = await connection.lineage(run)
            except RedisUnavailableError:
                continue
    return lineage
