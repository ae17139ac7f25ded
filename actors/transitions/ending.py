"""Ending a run. Every exit closes its requests and answers its calls."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from interlock.actors.transitions.change import Change
from interlock.actors.transitions.requests import settle
from interlock.actors.transitions.results import Result, give_result
from interlock.schemas.asks import policy_of
from interlock.schemas.codec import Attached, dumps, encode
from interlock.schemas.decisions import Voter
from interlock.schemas.errors import ErrorCode
from interlock.schemas.journal import DROPPED_MESSAGE, Kind, Record
from interlock.schemas.requests import Request, Settled
from interlock.schemas.retries import OpenTurn
from interlock.schemas.run import REPLAY_SECRET, CallState, Op, Prospect, Run, RunError, RunStatus, RunUsage
from interlock.schemas.steps import Step, to_relative


class Ending(NamedTuple):
    """Why a run ends without an answer."""

    status: RunStatus
    code: ErrorCode
    message: str
    stop_reason: str | None = None
    by: Voter | None = None
    expired: Request | None = None  # the request that nobody decided
    screened: bool = False  # a guardrail has blocked or rewritten the text that is held


def failure(code: ErrorCode, message: str) -> Ending:
    return Ending(RunStatus.FAILED, code, message)


def cancellation(by: Voter | None = None, reason: str = "") -> Ending:
    message = "the run was cancelled" + (f" by {by.name}" if by else "") + (f": {reason}" if reason else "")
    return Ending(RunStatus.CANCELLED, ErrorCode.CANCELLED, message, by=by)


def end(change: Change, ending: Ending) -> None:
    run = change.run
    if run.ended:
        return
    # A step that nobody will need must not count as queued, or use up its tenant's starts.
    change.effects.withdrawn = change.awaited() if run.op else None
    if ending.status is RunStatus.FAILED and not (run.ancestors or change.setup.modelless):
        run.prospect = _prospect(run, ending)
    if run.prospect is Prospect.RETRYABLE:
        _keep_for_retry(change, ending.expired)
    for request in list(run.requests):
        settle(change, request, Settled.CANCELLED)
    if child := run.child:
        cancel = Step(Op.CANCEL, child.id, by=ending.by, note="its parent run ended")
        change.effects.sends += (to_relative(cancel, child),)
    for index, call in enumerate(run.calls):
        if call.state is CallState.RUNNING and call.attempt:  # its body goes on
            run.still_running = run.still_running | {index: call.tool}
            if call.lock:
                run.locks, call.lock = run.locks | {call.attempt: call.lock}, None
        if call.state is not CallState.DONE:
            fate = (
                "while this call was under way, so its outcome is unknown" if call.started else "before this call ran"
            )
            give_result(change, index, Result(f"The run ended ({ending.code}) {fate}.", "cancelled", code=ending.code))
    if run.prospect is not Prospect.RETRYABLE:
        run.output = None
    going = f"; {', '.join(dict.fromkeys(run.still_running.values()))} was still running" if run.still_running else ""
    run.error = RunError(ending.code, ending.message + going)
    who = {"by": ending.by.name, "channel": ending.by.channel} if ending.by else {}
    _close(change, ending.status, ending.stop_reason or ending.code.value, who | {"code": ending.code.value})


def _prospect(run: Run, ending: Ending) -> Prospect:
    """Nothing sealed outlives a run. What only replays a call is not missed once that call is done."""
    has_open_calls = any(call.state is not CallState.DONE for call in run.calls)
    if (has_open_calls and run.sealed_values) or not all(name.startswith(REPLAY_SECRET) for name in run.secrets):
        return Prospect.MET_A_SECRET
    return Prospect.SCREENED if ending.screened else Prospect.RETRYABLE


def _keep_for_retry(change: Change, expired: Request | None) -> None:
    """Unchecked input stays held. An unchecked answer does not, and the model is asked for another."""
    run = change.run
    due, undecided = run.op or run.then, [*run.requests, *([structs.replace(expired, votes=())] if expired else [])]
    if due is Op.CHECK_INPUT:
        run.then, run.passed = due, () if undecided else run.passed
    elif due is Op.CHECK_OUTPUT:
        run.then = None
        change.hold("")
    elif due is not Op.RETRY:  # which has yet to use what was kept the last time
        run.then = None if run.output is None else Op.FINISH
        change.hold(dumps(OpenTurn(run.calls, undecided)) if run.calls or undecided else "")


def complete(change: Change) -> None:
    _close(change, RunStatus.COMPLETED, change.run.stop_reason or "completed", {})


def tell_parent(change: Change, spent: RunUsage) -> None:
    """That this run has ended. A later message, numbered 1, only adds to what it spent."""
    if change.run.ancestors:
        parent = change.run.ancestors[-1]
        step = Step(Op.CHILD_ENDED, parent.id, int(change.before.ended), child=change.run.id, spent=spent)
        change.effects.sends += ((message := to_relative(step, parent)),)
        change.effects.parent_awaits = None if change.before.ended else message


def _close(change: Change, status: RunStatus, stop_reason: str, facts: dict[str, str]) -> None:
    run = change.run
    run.status, run.stop_reason = status, stop_reason
    run.op, run.op_due, change.next = None, 0, None
    run.close_turn()
    run.secrets, run.hold = {}, None
    if run.prospect is not Prospect.RETRYABLE:
        run.owed, run.passed, run.then = (), (), None
        change.hold("")
    if run.caller and run.caller.timed and not run.still_running:
        change.stop_timer(Step(Op.LAPSE, run.id))
    change.count_running_time()
    tell_parent(change, run.usage)
    payload = {"message": run.error.message} if run.error else None
    change.record(Kind.RUN_ENDED, {"status": status.value} | facts, payload)


def let_go(change: Change, index: int | None = None, attempt: str | None = None) -> None:
    """A call that outlived its run is over now: this attempt, or with None, whichever lost its worker."""
    run = change.run
    change.effects.unlocks += tuple(lock for held_by, lock in run.locks.items() if attempt in (None, held_by))
    run.locks = {held_by: lock for held_by, lock in run.locks.items() if attempt not in (None, held_by)}
    run.still_running = {place: tool for place, tool in run.still_running.items() if index not in (None, place)}


def abandon(change: Change, ending: Ending) -> None:
    """Ends a run whose workers keep dying. No call of its can still be running, so none keeps its lock."""
    end(change, ending)
    let_go(change)


def drop_payloads(change: Change, journal: Sequence[Record]) -> bool:
    """Stream entries cannot be changed, so the journal is written anew. False if it has grown since it was read."""
    run, effects = change.run, change.effects
    if run.seq != len(journal) or not run.ended:
        return False
    change.hold("")
    is_outcome = policy_of(run.agent) is not None and run.output in tuple(Settled)  # of an ask, and no free text
    run.output, run.metadata, run.bare_until = run.output if is_outcome else None, {}, run.seq
    run.about = ""
    run.caller = run.caller and structs.replace(run.caller, data=None, place="")
    run.error = run.error and RunError(run.error.code, DROPPED_MESSAGE)
    effects.first_seq, effects.rewrites = 1, True
    for record in journal:
        bare = structs.replace(record, payload=None, salt="", opaque=None, payload_digest=record.digest_of_payload())
        effects.records.append(Attached(encode(bare)))
    return True
