"""Opening an ask under a named policy, and reading its outcome from the journal."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from msgspec import structs

from interlock.client.run_client import RunClient
from interlock.client.waiting import has_ended, wait_until
from interlock.schemas.asks import POLICY_PREFIX, Ask, AskResult, AskStatus, known_policy, policy_of
from interlock.schemas.codec import canonical, fingerprint
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.idempotency import conflict
from interlock.schemas.journal import Kind
from interlock.schemas.requests import RequestState, Settled
from interlock.schemas.run import LIVE, RunStatus
from interlock.schemas.scope import Scope, check_name

# With no worker up, the withdrawal stays queued for the next one.
WITHDRAW_TIMEOUT = 2.0
WITHDRAWN = "the caller withdrew it"


class Asking(Protocol):
    """One ask, over Redis or over HTTP."""

    async def open(self) -> str: ...

    async def outcome(self, run_id: str, wait: float | None) -> AskResult: ...

    async def withdraw(self, run_id: str, reason: str) -> None: ...


@dataclass(frozen=True)
class DirectAsk:
    client: RunClient
    policy: str
    ask: Ask
    scope: Scope | None = None
    key: str | None = None
    by: str | None = None

    async def open(self) -> str:
        return await open_ask(self.client, self.policy, self.ask, self.scope, self.key, self.by)

    async def outcome(self, run_id: str, wait: float | None) -> AskResult:
        return await outcome(self.client, run_id, wait=wait, expected=self.ask)

    async def withdraw(self, run_id: str, reason: str) -> None:
        await self.client.cancel(run_id, reason=reason, timeout=WITHDRAW_TIMEOUT)


async def ask_and_wait(
    client: RunClient,
    policy: str,
    ask: Ask,
    *,
    scope: Scope | None = None,
    idempotency_key: str | None = None,
    timeout: float | None = None,
    by: str | None = None,
    on_open: Callable[[str], None] = lambda run_id: None,
) -> AskResult:
    return await see_through(DirectAsk(client, policy, ask, scope, idempotency_key, by), timeout, on_open)


async def see_through(
    asking: Asking, timeout: float | None, on_open: Callable[[str], None] = lambda run_id: None
) -> AskResult:
    """Withdraws the request after `timeout` seconds, or if the calling task is cancelled."""
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise ValueError(f"timeout must be a number of seconds above zero, or None, not {timeout!r:.80}")
    opening = asyncio.ensure_future(asking.open())
    try:
        run_id = await asyncio.shield(opening)
        on_open(run_id)
        result = await asking.outcome(run_id, timeout)
    except asyncio.CancelledError:
        await asking.withdraw(await opening, WITHDRAWN)
        raise
    if result.status is not AskStatus.PENDING:
        return result
    reason = f"no decision within {timeout:g} seconds"
    await asking.withdraw(run_id, reason)
    result = await asking.outcome(run_id, 0)
    if result.status in (AskStatus.PENDING, AskStatus.CANCELLED):
        return structs.replace(result, status=AskStatus.TIMED_OUT, note=reason)
    return result  # it ended just before the withdrawal


async def policies(client: RunClient) -> list[str]:
    served = filter(client.connection.reaches, (await client.connection.directory.read()).served)
    return sorted(filter(None, map(policy_of, served)))


async def served_agent_for(client: RunClient, policy: str) -> str:
    return POLICY_PREFIX + known_policy(policy, await policies(client))


async def open_ask(
    client: RunClient, policy: str, ask: Ask, scope: Scope | None, key: str | None, by: str | None = None
) -> str:
    """The id of the ask's run."""
    if key is not None:
        check_name("idempotency_key", key)
    agent = await served_agent_for(client, policy)
    given = client.connection.own_scope(scope)
    # In a session the ask would queue behind the very run that may be waiting for it.
    scope = Scope(given.tenant, given.user, None, given.agent, given.app)
    mark = {"ask": fingerprint(agent, ask, scope)}
    text, own_key = canonical(ask).decode(), key and fingerprint("ask", key)
    run_id = await client.submit(agent, text, scope=scope, idempotency_key=own_key, metadata=mark, by=by)
    # A key that was stored in format 1 has no digest for `submit` to compare.
    if key is not None and (await client.get(run_id)).metadata != mark:
        raise conflict("policy, action, details or user")
    return run_id


async def outcome(client: RunClient, run_id: str, *, wait: float | None, expected: Ask | None = None) -> AskResult:
    """Where an ask stands after at most `wait` seconds. A yes needs both a person's approval and a completed run."""
    if wait != 0:
        with suppress(TimeoutError):
            await wait_until(client.connection, run_id, has_ended, wait)
    run = await client.get(run_id)
    policy = policy_of(run.agent)
    if policy is None:
        raise StateError(f"run {run.run_id} is not an ask", code=ErrorCode.UNKNOWN_RUN)
    result = AskResult(run_id=run.run_id, policy=policy, status=AskStatus.PENDING)
    state = await _last_request(client, run.run_id)
    if state is not None and (question := state.action.question) is not None:
        result = structs.replace(
            result, request_id=state.action.id, action=state.action.prompt, details=question.details
        )
    if run.status in LIVE:
        return result
    if run.error is not None and run.status is not RunStatus.BLOCKED:
        status = AskStatus.CANCELLED if run.status is RunStatus.CANCELLED else AskStatus.FAILED
        return structs.replace(result, status=status, note=run.error.message)
    if (
        state is None
        or (settled := state.settlement) is None
        or settled.outcome != (run.final_output or run.stop_reason)
    ):
        return structs.replace(result, status=AskStatus.FAILED, note="the run holds no decision")
    if result.action is None or not (expected is None or expected.was_shown_as(state.action)):
        return structs.replace(result, status=AskStatus.FAILED, note="the journal does not show that this was asked")
    return structs.replace(
        result,
        status=AskStatus(settled.outcome),
        approved=settled.outcome is Settled.APPROVED,
        by=settled.by,
        channel=settled.channel,
        note=settled.note,
        answer=settled.value,
    )


async def _last_request(client: RunClient, run_id: str) -> RequestState | None:
    """There is more than one if the policy's approvers changed meanwhile. Only the last counts."""
    opened = [record for record in await client.journal(run_id) if record.kind is Kind.REQUEST_OPENED]
    return await client.request(opened[-1].facts["request"]) if opened else None
