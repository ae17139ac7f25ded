"""A run that its tenant's quota holds says so, and so do the runs that wait for it."""

from interlock.actors.transitions.change import Change
from interlock.schemas.codec import as_json
from interlock.schemas.holds import Hold
from interlock.schemas.journal import Kind
from interlock.schemas.run import Op
from interlock.schemas.steps import Step, to_relative


def set_hold(change: Change, hold: Hold | None) -> None:
    run = change.run
    if run.ended or hold == run.hold:
        return
    run.hold, run.busy_since = hold, 0
    if hold is None:
        change.record(Kind.RUN_RELEASED)
    else:
        change.record(Kind.RUN_HELD, as_json(hold), {"text": str(hold)})
    if run.ancestors:
        parent = run.ancestors[-1]
        change.effects.sends += (to_relative(Step(Op.CHILD_HELD, parent.id), parent),)
