"""Time travel: a run's checkpoints, and new runs from them."""

import copy
from collections.abc import Callable, Sequence

from msgspec import structs

from interlock.broker.stores.connection import Connection
from interlock.client.new_runs import current_trace
from interlock.client.sessions import checked_message
from interlock.schemas import ids
from interlock.schemas.asks import policy_of
from interlock.schemas.checkpoints import Checkpoint, Seed, checkpoints
from interlock.schemas.codec import dumps, encode
from interlock.schemas.commit import NewRun
from interlock.schemas.errors import StateError
from interlock.schemas.files import File
from interlock.schemas.limits import MAX_SEED_BYTES, check_size
from interlock.schemas.messages import Message, as_stored, check_conversation, files_in
from interlock.schemas.run import FORMAT, Fork, Run
from interlock.schemas.scope import Scope

Edit = Sequence[Message] | Callable[[list[Message]], Sequence[Message]]


async def history(connection: Connection, run: Run) -> list[Checkpoint]:
    records = [record async for record in connection.runs.journal(run.id)]
    return list(checkpoints(await connection.sessions.history(run), records))


async def fork(
    connection: Connection, run: Run, checkpoint_id: int, edit: Edit | None, requesters: tuple[str, ...]
) -> str:
    if run.caller is not None or policy_of(run.agent) is not None:
        raise StateError("a gateway's call or an ask has no conversation to fork")
    await connection.directory.card(run.agent)  # refuses an agent that nobody will serve
    known = await history(connection, run)
    checkpoint = next((each for each in known if each.id == checkpoint_id), None)
    if checkpoint is None:
        choices = ", ".join(str(each.id) for each in known) or "none"
        raise StateError(f"run {run.id} has no checkpoint {checkpoint_id!r}; it has: {choices}")
    seed, files = _seed(checkpoint.messages, edit)
    held = dumps(seed)
    check_size("the fork's conversation", len(held), MAX_SEED_BYTES)
    partition, scope = ids.partition_of(run.id), run.scope
    # With their bytes, since the original and its session may be in the cold store.
    holders = [run.id, scope.key()]
    for at, file in enumerate(files):
        data = file.data or await connection.files.read(partition, scope.tenant, file.digest, holders)
        files[at] = structs.replace(file, data=data)
    new = Run(
        format=FORMAT,
        id=ids.new_run_id(partition),
        agent=run.agent,
        scope=Scope(scope.tenant, scope.user, None, scope.agent, scope.app),
        created_at=connection.runner.now(partition),
        metadata=run.metadata,
        requesters=tuple(dict.fromkeys(run.requesters + requesters)),
        trace=current_trace(),
        limits=run.limits,
        fork=Fork(run.id, checkpoint.id),
        already_started=tuple(sorted({*run.already_started, *await connection.runs.started_calls(run.id)})),
        sensitive=run.sensitive,
    )
    if checkpoint.handed_to:
        new.hand_to(checkpoint.handed_to)
    return await connection.runs.submit(NewRun.of(new, held, watcher=connection.listener.name, files=files))


def _seed(original: list[Message], edit: Edit | None) -> tuple[Seed, list[File]]:
    given = original if edit is None else edit(copy.deepcopy(original)) if callable(edit) else edit
    if not isinstance(given, Sequence) or isinstance(given, str):
        raise TypeError("edit must be a list of messages, or a function that returns one")
    known = set(files_in(original))
    in_full = [checked_message(message, known) for message in given]
    messages = [as_stored(message) for message in in_full]
    check_conversation(messages)
    checked = set(map(encode, original))
    edited = [index for index, message in enumerate(messages) if encode(message) not in checked]
    return Seed(messages, edited), files_in(in_full)
