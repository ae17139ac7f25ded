"""Showing new requests to the agent's own code: `on_interrupt`, then `confirm` and `hitl_hook`, which may decide."""

import copy
from contextlib import suppress

import msgspec

from interlock.actors.approval.stage import apply_ballot
from interlock.actors.runtime.committer import Handled, PutOff
from interlock.actors.runtime.ended_runs import RunEnded
from interlock.actors.runtime.hooks import Halt, log_failure, tell
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import requests
from interlock.actors.transitions.decisions import Reading
from interlock.actors.transitions.ending import failure
from interlock.agents.callbacks import call_user, describe_error
from interlock.agents.values.typed import to_json
from interlock.schemas.authority import objection
from interlock.schemas.decisions import Ballot, Decision, Outcome, Reject, Voter, as_decision
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.requests import PendingAction, Request, RequestKind

# The code may be asking someone at a terminal. After this long the request is left to the other channels.
_PATIENCE = 3600
_NO_PLACE_MS = 2000
_CONFIRM = Voter("confirm", "code", "code")
_HOOK = Voter("hitl_hook", "code", "code")


async def consult(job: Job) -> Handled:
    """The code may take long, so it waits outside the stage's slots. Each tenant has as many places again."""
    services, whose = job.services, f"consult {job.run.scope.tenant}"
    prefetcher = services.scheduler.prefetchers[job.delivery.entry.lane]
    if services.in_hand[whose] >= prefetcher.capacity:
        return PutOff(_NO_PLACE_MS)
    with services.counted(whose), prefetcher.slot_lent(), suppress(RunEnded):
        fresh = [request for request in job.run.requests if request.consult == job.step.n]
        if fresh:
            await tell(job.agent, "on_interrupt", [job.run.show(request) for request in fresh], scope=job.run.scope)
        for request in fresh:
            if job.run.request(request.id) and objection(_HOOK, request, job.run.scope) is None:
                await _let_code_decide(job, request)
    await job.commit(lambda change: requests.consulted(change, job.step.n))
    return None


async def _let_code_decide(job: Job, request: Request) -> None:
    pending = copy.deepcopy(job.run.show(request))
    confirms = request.kind is RequestKind.APPROVAL and job.agent.confirm is not None
    try:
        async with job.services.ended_runs.timeout(job.run.id, min(_PATIENCE, request.terms.timeout or _PATIENCE)):
            voter, decision = _HOOK, await _ask_hook(job, pending)
            if decision is None and confirms:
                voter, decision = _CONFIRM, await _ask_confirm(job, pending)
    except TimeoutError:
        return
    if decision is not None:
        ballot = Ballot.of(new_token(), request.id, decision, voter)
        receipt = await apply_ballot(job, ballot, Reading(), cast_at=job.now, last=False)
        if receipt is not None and receipt.outcome is Outcome.INVALID:
            reason = f"{voter.name} gave a refused decision: {receipt.message}"
            raise Halt(failure(ErrorCode.HUMAN_INPUT_FAILED, reason))


async def _ask_hook(job: Job, pending: PendingAction) -> Decision | None:
    if job.agent.hitl_hook is None:
        return None
    try:
        said = await call_user(job.agent.hitl_hook, pending)
        if said is None:
            return None
        decision = as_decision(said)
        return msgspec.convert(to_json(decision), type(decision))
    except Exception as error:
        log_failure("hitl_hook raised", error, messages=False)
        reason = type(error).__name__ if pending.takes_credential else job.scrub(describe_error(error))
        raise Halt(failure(ErrorCode.HUMAN_INPUT_FAILED, f"hitl_hook failed: {reason}")) from error


async def _ask_confirm(job: Job, pending: PendingAction) -> Decision:
    assert job.agent.confirm is not None
    try:
        said = await call_user(job.agent.confirm, job.agent.tools[pending.tool_name or ""], pending.arguments)
    except Exception as error:
        log_failure("confirm raised", error)
        return Reject(f"confirm raised {describe_error(error)}")
    if isinstance(said, bool):
        return as_decision(said)
    return Reject(f"confirm returned {type(said).__name__}, not a bool")
