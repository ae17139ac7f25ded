"""The main line: what a run does next.

Calls run in the model's order, so the first one that is not done decides: the run goes on if it is ready, and rests if
it waits for a person. A resting run has no message anywhere; the commit that settles its request sends the next one.
Breakpoints are requests that stand between these steps.
"""

from typing import Any

from interlock.actors.transitions import modelless
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.requests import open_request
from interlock.schemas.codec import digest
from interlock.schemas.requests import Request, RequestKind
from interlock.schemas.run import CallState, Op

_STAGE_OF = {Op.CHECK_INPUT: "guardrail", Op.CHECK_OUTPUT: "guardrail", Op.CALL_MODEL: "model"}


def advance(change: Change) -> None:
    run = change.run
    if run.ended or run.op is not None or any(request.breakpoint for request in run.requests):
        return
    index = next((index for index, call in enumerate(run.calls) if call.state is not CallState.DONE), None)
    if index is None and run.calls and change.setup.modelless:
        modelless.conclude(change)
        return
    if index is None and run.calls:
        if any(call.starts or call.replays for call in run.calls):
            owe_breakpoints(change, "tool")
        run.close_turn()
    if run.owed:
        due, run.owed = run.owed[0], run.owed[1:]
        _stop_at(change, due)
    elif index is None:
        op = run.then or (Op.RUN_TOOLS if change.setup.modelless else Op.CALL_MODEL)
        if not _pauses_before(change, _STAGE_OF.get(op, "")):
            run.then = None
            change.go(op)
    elif not _pauses_before(change, "tool"):
        call = run.calls[index]
        if call.state is CallState.READY and run.caller and modelless.caller_is_away(change):
            modelless.await_caller(change, change.now + run.caller.life)
        elif call.state is CallState.READY and not _pauses_before(change, call.tool, index):
            change.go(Op.RUN_TOOLS)


def finish_step(change: Change, then: Op | None = None) -> None:
    """`then` is the next step, where that is not the model's or the tools'."""
    run = change.run
    run.op, run.op_due, run.then = None, 0, then or run.then
    advance(change)


def owe_breakpoints(change: Change, *stages: str) -> None:
    change.run.owed += tuple(f"after {stage}" for stage in stages if stage in change.setup.after)


def breakpoint_is_due(change: Change, index: int) -> bool:
    run = change.run
    return bool(run.owed) or (run.calls[index].tool in change.setup.before and str(index) not in run.passed)


def _pauses_before(change: Change, name: str, call: int | None = None) -> bool:
    marker = name if call is None else str(call)
    if name not in change.setup.before or marker in change.run.passed:
        return False
    change.run.passed += (marker,)
    _stop_at(change, f"before {name}", call)
    return True


def _stop_at(change: Change, breakpoint: str, index: int | None = None) -> None:
    run = change.run
    call = None if index is None else run.calls[index]
    plan = [{"tool": each.tool, "arguments": each.arguments} for each in run.calls if each.state is not CallState.DONE]
    shown: dict[str, Any] = {"plan": plan} if plan else {"answer": run.output} if run.output is not None else {}
    if call is not None and isinstance(call.arguments, dict):
        shown = call.arguments
    request = Request(
        kind=RequestKind.BREAKPOINT,
        breakpoint=breakpoint,
        call=index,
        call_id=call.id if call else None,
        tool=call.tool if call else None,
        arguments=shown,
        prompt=f"Paused {breakpoint}. Go on?",
        digest=digest(run.id, run.seq, shown),
        terms=change.setup.breakpoint_terms,
    )
    open_request(change, request)
