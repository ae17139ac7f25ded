"""Removing one user's data, or a whole tenant's."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from interlock.broker.cold.keeper import Keeper
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.runs import PAGE
from interlock.client.accounts import AsyncAccounts
from interlock.client.listing import first
from interlock.client.tokens import AsyncTokens
from interlock.schemas.limits import DEFAULT_LEASE, TOOL_TIMEOUT
from interlock.schemas.listings import owned_by
from interlock.schemas.run import LIVE
from interlock.schemas.scope import Scope
from interlock.schemas.steps import Stage, cancellation_of
from interlock.schemas.tenants import Erased
from interlock.schemas.text import person_key

# How long workers get to cancel live runs and tell their channels. After that, the runs go as they are.
_GRACE = 10.0


async def erase(connection: Connection, tenant: str, user: str | None) -> Erased:
    def theirs(scope: Scope) -> bool:
        return user is None or (scope.user is not None and person_key(scope.user) == person_key(user))

    revoked = await _revoke_tokens(connection, tenant, user)  # first, so that their holders start nothing more
    if user is not None:
        await _release_account(connection, tenant, user)
    partitions, runs, sessions = await connection.directory.partitions(tenant), 0, 0
    for partition in partitions:
        runs += await _delete_runs(connection, partition, owned_by(tenant, user), cold=False)
        sessions += await _delete_sessions(connection, partition, tenant, theirs, cold=False)
        for grant in [each async for each in connection.grants.list(partition, tenant=tenant)]:
            if user is None or person_key(user) in grant.requesters:
                await connection.grants.revoke(partition, grant.id, tenant=tenant)
        if user is None:
            await connection.rules.forget(tenant)
            for tool, whose in await connection.settings.paused_tools(partition):
                if whose == tenant:
                    await connection.settings.change(partition, {f"tool {tool} {tenant}": ""})
            await connection.removals.forget_tenant(partition, tenant)
    # Last, so that Redis is cleared even while the cold store is away. Nothing moves during a keeper's turn.
    for partition in () if connection.runner.address.in_memory else partitions:
        keeper = Keeper(connection.cold, connection.replicas, partition, DEFAULT_LEASE)
        async with keeper.next_turn():
            runs += await _delete_runs(connection, partition, owned_by(tenant, user), cold=True)
            sessions += await _delete_sessions(connection, partition, tenant, theirs, cold=True)
            await keeper.purge()
    return Erased(runs, sessions, revoked)


async def _delete_runs(connection: Connection, partition: int, owner: str, *, cold: bool) -> int:
    workers = await connection.workers.live()
    served = {agent for card in workers if Stage.APPROVAL in card.stages for agent in card.agents}
    listed = partial(connection.lists.runs, partition, owner)
    live = [run async for run in listed(cold=False) if run.status in LIVE and run.agent in served]
    sends = (cancellation_of(run.run_id, run.agent, note="its data is being erased") for run in live)
    await asyncio.gather(*(connection.lanes.send(partition, send) for send in sends))
    deadline, last, count = time.monotonic() + _GRACE, None, 0
    while page := await first(PAGE, listed(after=last, cold=cold)):
        deleting = (_delete(connection, run.run_id, deadline if run.agent in served else 0) for run in page)
        count, last = count + len(await asyncio.gather(*deleting)), page[-1].run_id
    return count


async def _delete_sessions(
    connection: Connection, partition: int, tenant: str, theirs: Callable[[Scope], bool], *, cold: bool
) -> int:
    scopes = await connection.sessions.scopes(partition, tenant, cold=cold)
    found = list({scope.key(): scope for scope in scopes if theirs(scope)}.values())
    for at in range(0, len(found), PAGE):
        await asyncio.gather(*(connection.removals.delete_session(partition, each) for each in found[at : at + PAGE]))
    return len(found)


async def _revoke_tokens(connection: Connection, tenant: str, user: str | None) -> int:
    unconfined = Connection(connection.runner)
    tokens = AsyncTokens(lambda: unconfined)
    every = await tokens.list(tenant=tenant) + await tokens.list(tenant=tenant, chat=True)
    held = [token for token in every if user is None or token.person == person_key(user)]
    return sum([await tokens.revoke(token.id) for token in held])


async def _release_account(connection: Connection, tenant: str, user: str) -> None:
    """Unless another tenant still has them."""
    accounts = AsyncAccounts(lambda: Connection(connection.runner))
    if (account := await accounts.get(user)) and tenant in account.once_held and account.rights.keys() <= {tenant}:
        await accounts.release(user)


async def _delete(connection: Connection, run_id: str, deadline: float) -> None:
    while head := await connection.runs.load(run_id):
        busy = not head.run.ended or await connection.outboxes.delivering(run_id)
        # Deleting the run would free its exclusive key while the call that holds it is still at work.
        running = head.run.locks and deadline and time.monotonic() < deadline + TOOL_TIMEOUT
        if running or (busy and time.monotonic() < deadline):
            await asyncio.sleep(0.05)
        elif await connection.removals.delete_run(head.run, version=head.version):
            return
