"""A call's life: planned, started, and then finished or interrupted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import structs

from interlock.actors.transitions import budget, children, modelless
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end
from interlock.actors.transitions.flow import advance, breakpoint_is_due, finish_step
from interlock.actors.transitions.requests import open_request, settle
from interlock.actors.transitions.results import Denied, Result, deny, give_result
from interlock.schemas.calls import CALLERS_LEASE_MS, Caller, Runner
from interlock.schemas.codec import as_json, dumps, fingerprint, started_call
from interlock.schemas.commit import Rate
from interlock.schemas.errors import ErrorCode
from interlock.schemas.grants import ActiveGrant
from interlock.schemas.journal import Kind
from interlock.schemas.limits import MAX_STALE_APPROVALS, MAX_TOOL_STARTS
from interlock.schemas.requests import Attempt, Request, RequestKind, Revision, Settled
from interlock.schemas.rules import Cause
from interlock.schemas.run import Approval, Call, CallState, Limits, Lock, Run, Started
from interlock.schemas.terms import Terms, together


class Cleared(NamedTuple):
    """The gates' finding on a call that may run. `arguments` are final and masked; `digest` covers them unmasked."""

    arguments: dict[str, Any]
    digest: str
    terms: Terms
    needs_approval: bool = False
    repeatable: bool = False
    cost: float = 0
    preview: str | None = None
    rate: Rate | None = None
    sub_agent: str | None = None
    hands_to: str | None = None
    exclusive: str | None = None
    defaults: str | Sequence[Any] = ()
    takes_secrets: bool = False
    always_lapsed: bool = False  # someone who approved the tool for the session could no longer do so
    causes: tuple[Cause, ...] = ()
    rules: int = 0  # their revision
    grant: ActiveGrant | None = None  # one that covers the call
    own_terms: Terms | None = None  # the tool's or the agent's, where rules have added to them
    version: str = ""
    edition: str = ""


Ruling = Cleared | Denied


def plan(change: Change, calls: Sequence[Call], rulings: Sequence[Ruling], limits: Limits) -> None:
    """Opens a turn. All its requests are raised at once, and none for a call that cannot run."""
    run = change.run
    run.calls = [structs.replace(call) for call in calls]
    ahead = 0
    for index, ruling in enumerate(rulings):
        if isinstance(ruling, Denied):
            deny(change, index, ruling)
            continue
        over = budget.before_tool(run, limits, change.now, ruling.cost, ahead)
        if isinstance(over, Denied):
            deny(change, index, over)
        elif over is None:
            ahead += 1
            if lacks_approval(run, run.calls[index], ruling):
                ask_approval(change, index, ruling)
        # A call past the limit stays ready: it stops the run when its turn comes, unless a rejection has made room.


def lacks_approval(run: Run, call: Call, cleared: Cleared) -> bool:
    if call.approval is None:
        covered = cleared.grant or _always_by(run, call, cleared)
        return _repeats_original(run, call, cleared) or (cleared.needs_approval and not covered)
    if call.approval.digest != cleared.digest:
        return True
    still_valid = not call.approval.overriders or call.approval.overriders == cleared.terms.overriders()
    return cleared.needs_approval and not (still_valid and cleared.terms.are_met_by(call.approval.authority))


def always_key(run: Run, tool: str, edition: str, terms: Terms) -> str:
    """Agents can share a session, and two of them can each have a tool of this name. So can people."""
    whose = f":{fingerprint(run.scope.user)}" if run.scope.shared else ""
    return f"{run.speaking}:{tool}{edition}:{terms.authority()}{whose}"


def _always_by(run: Run, call: Call, cleared: Cleared) -> tuple[str, ...]:
    holds = cleared.terms.allow_always and not cleared.always_lapsed
    return run.always.get(always_key(run, call.tool, cleared.edition, cleared.terms), ()) if holds else ()


def _repeats_original(run: Run, call: Call, cleared: Cleared) -> bool:
    if not run.already_started or cleared.repeatable:
        return False
    return started_call(call.tool, cleared.arguments) in run.already_started


def ask_approval(
    change: Change, index: int, cleared: Cleared, prompt: str = "", revision: Revision | None = None
) -> Request:
    call = change.run.calls[index]
    call.approval, call.defaults = None, cleared.defaults
    call.version, call.edition = cleared.version, cleared.edition
    causes = tuple(cause for cause in cleared.causes if cause.gate != "allow")
    if _repeats_original(change.run, call, cleared):
        prompt = prompt or f"An earlier run has already started this call. Run {call.tool} again?"
        causes += (Cause("repeat"),)
    if change.run.caller and change.run.caller.place:
        prompt = f"{prompt or cleared.terms.message or f'Run {call.tool}?'} (in {change.run.caller.place})"
    request = Request(
        kind=RequestKind.APPROVAL,
        call=index,
        call_id=call.id,
        tool=call.tool,
        arguments=cleared.arguments,
        masked=call.sealed is not None or cleared.takes_secrets,  # an edit may add a secret
        prompt=prompt,
        preview=cleared.preview,
        digest=cleared.digest,
        terms=cleared.terms,
        causes=causes,
        revision=revision,
    )
    change.ruled_under(cleared.rules)
    return open_request(change, request)


def start(change: Change, rulings: dict[int, Ruling], limits: Limits, attempt: str) -> list[int]:
    """Applies the gates' second finding, and records the start of those calls that may run. Returns them."""
    run = change.run
    started: list[int] = []
    for index, ruling in rulings.items():
        call = run.calls[index]
        if call.state is CallState.RUNNING and call.attempt == attempt:
            started.append(index)  # an earlier try of this commit got through
        if call.state is not CallState.READY:
            continue
        if breakpoint_is_due(change, index):
            break  # this step was sent for an earlier call, which a late result has finished since
        if isinstance(ruling, Denied):
            deny(change, index, ruling)
            continue
        over = _over_budget(change, call, ruling, limits)
        if isinstance(over, Denied):
            deny(change, index, over)
        elif over is not None:
            if not started:
                end(change, over)
            break
        elif lacks_approval(run, call, ruling):
            _ask_again(change, index, ruling)
            break
        elif modelless.caller_is_away(change):
            break
        elif ruling.grant and change.effects.spends:
            break  # Redis answers for one use at a time
        else:
            _record_start(change, index, ruling, attempt, limits)
            if run.caller and run.caller.runner is not Runner.GATEWAY:
                _hand_out(change, index, run.caller)
            elif ruling.hands_to is not None:
                _hand_off(change, index, ruling.hands_to)
            elif ruling.sub_agent is None:
                started.append(index)
    if not started:
        finish_step(change)
    return started


def take_key(change: Change, index: int, key: str) -> None:
    """Redis refuses the commit if another call holds this exclusive key."""
    call = change.run.calls[index]
    if call.lock is not None and call.lock.key != key:  # a deploy has changed the key
        change.effects.unlocks += (call.lock,)
    change.effects.lock = call.lock = Lock(key, f"{change.run.id}-{change.run.turn_seq}-{index}")
    change.effects.starts += (call.tool,)


def would_start(change: Change, rulings: dict[int, Ruling], limits: Limits) -> bool:
    """Whether `start` would start the first of these calls."""
    index, ruling = next(iter(rulings.items()))
    call = change.run.calls[index]
    if modelless.caller_is_away(change):
        return False
    if isinstance(ruling, Denied) or call.started is not None or lacks_approval(change.run, call, ruling):
        return False
    return _over_budget(change, call, ruling, limits) is None


def first_starts(change: Change, rulings: dict[int, Ruling], limits: Limits) -> list[tuple[str, Any]]:
    """The tools and arguments of the calls that `start` would start for the first time."""
    start(change, rulings, limits, "")
    started = [(each.facts, each.payload or {}) for each in change.records if each.kind is Kind.CALL_STARTED]
    return [(facts["tool"], of["arguments"]) for facts, of in started if not change.before.calls[facts["call"]].started]


def report(change: Change, index: int, attempt: str, tool: str, result: Result) -> None:
    """Takes an attempt's result, however late. It counts unless a later attempt or a person has settled the call."""
    call = attempted(change.run, index, attempt)
    if call is None:
        facts = {"call": index, "tool": tool, "status": result.status, "attempt": attempt}
        change.record(Kind.LATE_RESULT, facts, {"text": result.text})
        return
    for request in [request for request in change.run.requests if request.call == index]:
        settle(change, request, Settled.RESOLVED)
    if call.edited and call.started and change.run.caller is None:  # a gateway's door tells its caller
        note = f"A person changed this call before approving it. It ran with {dumps(call.started.arguments)}."
        result = result._replace(text=f"{note}\n{result.text}")
    give_result(change, index, result)
    advance(change)


def rewritten(change: Change, call: Call, arguments: dict[str, Any]) -> None:
    change.record(Kind.CALL_REWRITTEN, {"tool": call.tool}, {"call_id": call.id, "arguments": arguments})


def attempted(run: Run, index: int, attempt: str) -> Call | None:
    call = run.calls[index] if index < len(run.calls) else None
    return call if call and call.attempt == attempt and call.state is not CallState.DONE else None


def held_by(run: Run, index: int, attempt: str) -> Call | None:
    """The call, if this attempt is still the one that runs it."""
    call = attempted(run, index, attempt)
    return call if call and call.state is CallState.RUNNING else None


def interrupt(change: Change, index: int, cause: str) -> None:
    """A started call gave no result. It starts again only if that is known to be safe; otherwise a person decides."""
    call = change.run.calls[index]
    started = call.started
    assert started is not None
    if not started.repeatable or call.open_steps:
        terms = together(started.terms, started.own_terms) if started.own_terms else started.terms
        request = Request(
            kind=RequestKind.IN_DOUBT,
            call=index,
            call_id=call.id,
            tool=call.tool,
            arguments=started.arguments,
            prompt=f"{call.tool} was started, but {cause}. It may or may not have taken effect.",
            digest=started.digest,
            attempt=Attempt(
                started.at / 1000, change.run.idempotency_key(index), call.approval.by if call.approval else ()
            ),
            # Silence cannot tell what happened, so this request never expires.
            terms=structs.replace(terms, timeout=None, allow_edit=False, allow_always=False),
        )
        open_request(change, request)
    elif call.starts < MAX_TOOL_STARTS:
        call.state = CallState.READY
    else:
        text = f"{call.tool} was started {call.starts} times and gave no result; the last time, {cause}."
        give_result(change, index, Result(text, "error", code=ErrorCode.TOOL_GAVE_UP))


def recover(change: Change) -> None:
    """The tool step was delivered again, so whatever it had started has lost its worker."""
    for index, call in enumerate(change.run.calls):
        if call.state is CallState.RUNNING:
            interrupt(change, index, "its worker stopped")
    finish_step(change)


def finish_step_if_idle(change: Change) -> None:
    if not any(call.state is CallState.RUNNING for call in change.run.calls):
        finish_step(change)


def _over_budget(change: Change, call: Call, cleared: Cleared, limits: Limits) -> Ending | Denied | None:
    if call.started is not None:  # paid for at its first start
        return budget.out_of_time(change.run, limits, change.now)
    return budget.before_tool(change.run, limits, change.now, cleared.cost)


def _ask_again(change: Change, index: int, cleared: Cleared) -> None:
    call = change.run.calls[index]
    if call.lock is not None and call.started is None:  # taken only to check the preview
        change.effects.unlocks += (call.lock,)
        call.lock = None
    if call.approval is None:
        ask_approval(change, index, cleared)
    elif call.stale < MAX_STALE_APPROVALS:
        call.stale += 1
        prompt = f"The call, or who must approve it, has changed since it was approved. Run {call.tool} like this?"
        ask_approval(change, index, cleared, prompt)
    else:
        text = "its final arguments or its preview changed after every approval."
        deny(change, index, Denied("approval", ErrorCode.APPROVAL_STALE, text))


def _record_start(change: Change, index: int, cleared: Cleared, attempt: str, limits: Limits) -> None:
    call = change.run.calls[index]
    if call.started is None:
        change.pay_for_tool(cleared.cost)
        change.effects.rate = cleared.rate
    change.effects.starts += (call.tool,)
    change.ruled_under(cleared.rules)
    if cleared.exclusive is not None:
        take_key(change, index, cleared.exclusive)
    call.state, call.attempt, call.defaults = CallState.RUNNING, attempt, cleared.defaults
    call.starts += 1
    call.started = Started(
        cleared.arguments,
        cleared.digest,
        cleared.terms,
        cleared.repeatable,
        cleared.preview,
        cleared.own_terms,
        change.now,
    )
    facts: dict[str, Any] = {"call": index, "tool": call.tool, "start": call.starts}
    if call.approval is None and cleared.needs_approval:
        by, grant = _always_by(change.run, call, cleared), cleared.grant
        if by or grant is None:
            facts["always"] = True
        else:
            by, facts["grant"], change.effects.spends = grant.by, grant.id, grant.id
        call.approval = Approval(cleared.digest, by, cleared.terms.authority())
    if rules := [cause for cause in cleared.causes if cause.rule is not None]:
        facts["causes"] = as_json(rules)
    if cleared.sub_agent is not None:
        facts["child"] = children.delegate(change, call, cleared.sub_agent, cleared.arguments["input"], limits)
    if call.approval is not None:
        facts |= {"digest": cleared.digest, "approved_by": list(call.approval.by)}
    if call.edited:
        facts["edited"] = True
    record = change.record(Kind.CALL_STARTED, facts, {"call_id": call.id, "arguments": cleared.arguments})
    if caller := change.run.caller:
        change.effects.thread = caller.thread
        if cleared.repeatable and call.approval is None:
            change.run.caller = structs.replace(caller, repeatable=True)
        if call.edited or (call.approval is not None and caller.runner is Runner.HOST):
            modelless.note_details(change, record)


def _hand_off(change: Change, index: int, to: str) -> None:
    run = change.run
    if run.handed_to not in (None, run.speaking, to):
        text = f"The conversation has already been handed to {run.handed_to}."
        give_result(change, index, Result(text, "error", code=ErrorCode.TOOL_ERROR))
        return
    run.handed_to = to
    change.record(Kind.HANDOFF, {"from": run.speaking, "to": to})
    give_result(change, index, Result(f"The conversation is handed to the agent {to}, which answers from here on."))


def _hand_out(change: Change, index: int, caller: Caller) -> None:
    """To the one ticket that was there for it."""
    if caller.runner is Runner.HOST:
        give_result(change, index, Result("It was handed to the caller, which runs it."))
    else:
        change.run.calls[index].attempt = caller.ticket
        change.run.caller = structs.replace(caller, until=change.now + CALLERS_LEASE_MS)
        modelless.await_caller(change, change.now + CALLERS_LEASE_MS)
