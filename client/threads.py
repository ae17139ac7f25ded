"""A session as a chat window uses it: one turn at a time, each followed until it ends or needs a person."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial

from msgspec import structs

from interlock.broker.stores.runs import Misplaced
from interlock.client import listing
from interlock.client.async_client import AsyncClient
from interlock.client.following import follow
from interlock.client.run_client import start_watched
from interlock.client.waiting import rests
from interlock.schemas.events import Event
from interlock.schemas.files import File
from interlock.schemas.listings import waiting_in
from interlock.schemas.messages import Message
from interlock.schemas.results import RunResult, RunSummary
from interlock.schemas.run import RunStatus
from interlock.schemas.scope import Scope

Turn = AsyncGenerator[Event | RunResult, None]


async def take_turn(client: AsyncClient, agent: str, text: str, files: Sequence[File], scope: Scope, key: str) -> Turn:
    """Starts a run, or joins the one with this key. A busy session refuses it, since that may be waiting for days."""
    while True:
        new, store = await client._new_run(agent, text, files, scope, None, key)
        new = structs.replace(new, on_busy="reject") if new.on_busy == "enqueue" else new
        events = follow(client.connection, new.run, 0, partial(start_watched, new, store), to_rest=True)
        with suppress(Misplaced):
            async with aclosing(_until_rest(client, events)) as turn:
                async for each in turn:
                    yield each
            return


def rejoin(client: AsyncClient, run_id: str) -> Turn:
    return _until_rest(client, follow(client.connection, run_id, 0, to_rest=True))


async def _until_rest(client: AsyncClient, events: AsyncGenerator[Event, None]) -> Turn:
    """The run's events, and last where it then stands."""
    connection, run_id, seen = client.connection, "", 0
    while True:
        async with aclosing(events):
            async for event in events:
                run_id, seen = run_id or event.run_id, event.id
                yield event
        lineage = await connection.lineage((await connection.find(run_id)).run)
        if rests(lineage) and lineage[0].seq <= seen:
            yield RunResult.of(*lineage)
            return
        events = follow(connection, run_id, seen, to_rest=True)  # somebody has decided meanwhile


async def latest_run(client: AsyncClient, agent: str, scope: Scope) -> str | None:
    """The session's run that waits, however old; or else its newest, among the user's recent ones."""
    runs = await waiting_runs(client, scope, agent) or await client.runs(agent=agent, user=scope.user)
    return next((run.run_id for run in runs if run.scope == scope and run.parent_run_id is None), None)


async def waiting_runs(client: AsyncClient, scope: Scope, agent: str | None = None) -> list[RunSummary]:
    """The one that has the session while it waits for a person, or none."""
    status = RunStatus.INTERRUPTED
    return await listing.runs(client.connection, scope.tenant, waiting_in(scope), status=status, agent=agent, limit=1)


async def has_begun(client: AsyncClient, scope: Scope) -> bool:
    """Whether the session has messages, or a first run that waits."""
    connection = client.connection
    for partition in await connection.directory.partitions(scope.tenant):
        if await listing.first(1, connection.sessions.read(partition, scope)):
            return True
    return bool(await waiting_runs(client, scope))


async def history(client: AsyncClient, scope: Scope, before_run: str | None = None) -> list[Message]:
    """The session's messages, or those that came before a run's input. Only users' files have their bytes."""
    connection, last = client.connection, "+"
    if before_run is not None:
        seen = (await connection.find(before_run)).run.history
        if seen is None:
            return []
        last = seen[1]
    messages: list[Message] = []
    for partition in await connection.directory.partitions(scope.tenant):
        stored = [each.message async for each in connection.sessions.read(partition, scope, last=last)]
        stored = [each if each.role == "user" else structs.replace(each, files=()) for each in stored]
        messages += await connection.files.in_full(partition, scope, stored)
    return messages
