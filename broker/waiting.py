"""Waiting for a run to end or to need a person."""

import math
import time
from collections.abc import Callable

from interlock.broker.connection import Connection
from interlock.schemas import ids
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.run import Run, decode_run

# Notices do the waking. This is for the ones that get lost.
POLL = 5.0


async def wait_until(connection: Connection, run_id: str, done: Callable[[Run], bool], timeout: float | None) -> Run:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    await connection.listener.ready()
    with connection.listener.mailbox(ids.parse_run_id(run_id) or "") as mailbox:
        version, run, _ = await connection.find(run_id, watcher=connection.listener.name)
        while not done(run):
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"run {run.id} is still {run.status} after {timeout} seconds")
            notices = await mailbox.take(min(left, POLL))
            heard, _, state = (notices[-1] if notices else b"").partition(b" ")
            if heard.isdigit():
                if int(heard) > version:
                    version, run = int(heard), decode_run(state)
                continue
            try:
                version, run, _ = await connection.find(run_id, watcher=connection.listener.name)
            except RedisUnavailableError:
                continue
    return run
