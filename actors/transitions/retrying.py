"""Going on after a failure, from what `end` has kept."""

from typing import NamedTuple

from msgspec import structs

from interlock.actors.transitions import calls
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.flow import finish_step
from interlock.actors.transitions.requests import open_request
from interlock.actors.transitions.results import Result
from interlock.schemas.journal import Kind
from interlock.schemas.retries import OpenTurn
from interlock.schemas.run import CallState, Op, SessionStart
from interlock.schemas.steps import Step, addressed


class Aftermath(NamedTuple):
    """What the journals say that the head does not."""

    late: dict[str, Result]  # by attempt: results that came after the run's end
    started: set[str]  # by sub-agents that gave no answer, which the model may well call again


def check_input_again(change: Change) -> None:
    change.begin()
    finish_step(change)


def go_on(change: Change, turn: OpenTurn, aftermath: Aftermath, session: SessionStart | None) -> None:
    """Each call keeps its approval and its idempotency key, and passes the gates again before it starts."""
    run, late = change.run, aftermath.late
    change.begin()
    change.hold("")
    run.model_failures = run.busy_since = 0
    run.already_started = tuple(sorted({*run.already_started, *aftermath.started}))
    if session is not None:
        run.join_session(session)
    run.calls = [structs.replace(call, lock=None) for call in turn.calls]
    unfinished = {index: call for index, call in enumerate(run.calls) if call.state is not CallState.DONE}
    for index, call in unfinished.items():
        change.record(Kind.CALL_REOPENED, {"call": index, "tool": call.tool}, {"call_id": call.id})
    for index, call in unfinished.items():
        if call.attempt and call.attempt in late:
            calls.report(change, index, call.attempt, call.tool, late[call.attempt])
        elif call.state is CallState.RUNNING:
            calls.interrupt(change, index, "its run failed")
    for request in turn.requests:
        if request.call is None or run.calls[request.call].state is not CallState.DONE:
            open_request(change, structs.replace(request, reminders=0, escalated=False))
            change.ruled_under(0)  # so that it is reviewed
    if child := run.child:  # its word that it has ended came to a run that had ended too
        change.effects.parent_awaits = addressed(Step(Op.CHILD_ENDED, run.id, child=child.id), run)
        change.effects.sends += (change.effects.parent_awaits,)
    finish_step(change)
