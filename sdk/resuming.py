"""Turning `resume(decision)` into decisions on named requests."""

import asyncio
from collections.abc import Mapping, Sequence

from interlock.client import listing
from interlock.client.async_client import AsyncClient
from interlock.schemas.decisions import Approve, Decision, Outcome, Receipt, as_decision
from interlock.schemas.errors import ErrorCode, StateError
from interlock.schemas.listings import waiting_in
from interlock.schemas.requests import PendingAction, RequestKind
from interlock.schemas.run import RunStatus
from interlock.schemas.scope import InterruptScope, Scope

Decisions = Decision | dict[str, Decision] | None

# `resume` waits for the run anyway, so it waits for a worker to read the decision too.
_RECEIPT_TIMEOUT = 7 * 86400.0
_REFUSED = (Outcome.FORBIDDEN, Outcome.INVALID, Outcome.UNKNOWN_REQUEST, Outcome.QUEUED)


def parse_decisions(decision: object) -> Decisions:
    if decision is None:
        return None
    if not isinstance(decision, Mapping):
        return as_decision(decision)
    if not decision or not all(isinstance(key, str) for key in decision):
        raise TypeError("a dict of decisions must map at least one call id or request id to a decision")
    return {key: as_decision(each) for key, each in decision.items()}


async def find_pause(client: AsyncClient, agent: str, scope: Scope) -> InterruptScope:
    """A plain scope will do when exactly one run of the agent waits in it."""
    if isinstance(scope, InterruptScope):
        return scope
    connection, status = client.connection, RunStatus.INTERRUPTED
    tenant = connection.confine(scope.tenant)
    waiting = await listing.runs(connection, tenant, waiting_in(scope), status=status, agent=agent, limit=2)
    if len(waiting) > 1:
        raise StateError(f"several runs of {agent} wait in this scope; pass scope=result.interrupt.scope")
    interrupt = (await client.get(waiting[0].run_id)).interrupt if waiting else None
    if interrupt is None:
        raise StateError(f"no run of {agent} waits in this scope; pass scope=result.interrupt.scope")
    return interrupt.scope


async def send_decisions(client: AsyncClient, pause: InterruptScope, decisions: Decisions, by: str) -> None:
    if decisions is None:
        return
    states = [state for state in await asyncio.gather(*map(client.request, pause.requests)) if state]
    if isinstance(decisions, dict):
        actions = [state.action for state in states]
        chosen = {_named(actions, key).id: decision for key, decision in decisions.items()}
        if len(chosen) < len(decisions):
            raise StateError("two keys name the same request")
    else:
        still_open = [state.action for state in states if state.settlement is None]
        chosen = dict.fromkeys(_blanket(still_open, decisions), decisions)
    refusals: list[Receipt] = []
    for request_id, decision in chosen.items():
        receipt = await client.decide(request_id, decision, by=by, timeout=_RECEIPT_TIMEOUT)
        if receipt.outcome in _REFUSED:
            refusals.append(receipt)
    if refusals:
        code = ErrorCode.FORBIDDEN if refusals[0].outcome is Outcome.FORBIDDEN else ErrorCode.INVALID_STATE
        raise StateError("; ".join(each.message for each in refusals), code=code).of_run(pause.run_id)


def _named(actions: Sequence[PendingAction], key: str) -> PendingAction:
    found = [action for action in actions if key in (action.id, action.call_id)]
    if len(found) != 1:
        problem = "names several calls; use request ids" if found else "is not part of this pause, which has"
        raise StateError(f"{key!r} {problem}: {', '.join(action.id for action in found or actions)}")
    return found[0]


def _blanket(actions: Sequence[PendingAction], decision: Decision) -> list[str]:
    if doubtful := [action for action in actions if action.kind is RequestKind.IN_DOUBT]:
        # Someone who approves whatever comes up has not looked at whether the call already happened.
        if isinstance(decision, Approve) or len(actions) > 1:
            first = doubtful[0]
            raise StateError(f"{first.tool_name} is in doubt; decide it by name: resume({{{first.id!r}: ...}})")
    elif len(actions) > 1 and getattr(decision, "value", getattr(decision, "arguments", None)) is not None:
        raise StateError(f"{len(actions)} requests are open; say which one this is for: resume({{call_id: ...}})")
    return [action.id for action in actions]
