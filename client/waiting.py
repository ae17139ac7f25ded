"""Waiting for a run to end or to need a person."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from interlock.broker.stores.connection import Connection
from interlock.schemas import ids
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.parts import Head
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
    listener, topic = connection.listener, ids.parse_run_id(run_id) or ""
    await listener.ready(ids.partition_of(topic) if topic else 0)
    with listener.mailbox(topic) as mailbox:
        # A run that this client has just set going will say when it rests, so there is no need to look before that.
        fresh = topic.encode() in listener.unheard and connection.tenant is None
        head = None if fresh else await connection.find(run_id, watcher=listener.name)
        lineage = await connection.lineage(head.run) if head else []
        while not lineage or not done(lineage):
            left = deadline - time.monotonic()
            if left <= 0 and not fresh:
                status = head.run.status if head else "out of reach"
                why = f": {head.run.hold}" if head and head.run.hold else ""
                raise TimeoutError(f"run {topic} is still {status} after {timeout} seconds{why}")
            fresh = False
            with suppress(RedisUnavailableError):
                heard = heard_in(await mailbox.take(min(left, POLL)))
                if heard is None or head is None or heard.version > head.version:
                    head = heard or await connection.find(run_id, watcher=listener.name)
                lineage = await connection.lineage(head.run)
    return lineage


def heard_in(notices: list[bytes]) -> Head | None:
    """The head that the last notice brought, unless it or another only says to look."""
    version, _, state = (notices[-1] if notices else b"").partition(b" ")
    return Head(int(version), decode_run(state)) if version.isdigit() and all(notices) else None
