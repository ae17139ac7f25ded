"""The main line: what a run does next.

    check_input -> call_model -> run_tools ... -> call_model -> check_output -> end

Calls run in the model's order, so the first one that is not done decides: the run goes on if it is ready, and rests if
it waits for a person. A resting run has no message anywhere; the commit that settles its request sends the next one.
"""

from interlock.actors.transitions.change import Change
from interlock.schemas.run import CallState, Op


def advance(change: Change) -> None:
    run = change.run
    if run.ended or run.op is not None:
        return
    first = next((call for call in run.calls if call.state is not CallState.DONE), None)
    if first is None:
        run.calls = []
        change.go(Op.CALL_MODEL)
    elif first.state is CallState.READY:
        change.go(Op.RUN_TOOLS)


def finish_step(change: Change) -> None:
    change.step_done()
    advance(change)
