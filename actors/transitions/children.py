"""Sub-agents. A call to one starts a child run in the same commit, and the parent holds no worker while it waits."""

from interlock.actors.transitions import budget
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import tell_parent
from interlock.actors.transitions.results import Result
from interlock.schemas import ids
from interlock.schemas.commit import NewRun
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import FORMAT, Call, CallState, Limits, Relative, Run, RunUsage


def delegate(change: Change, call: Call, agent: str, task: str, limits: Limits) -> str:
    """One child runs at a time, so it can be given all that is left of the budget."""
    run = change.run
    child = Run(
        format=FORMAT,
        id=ids.new_run_id(ids.partition_of(run.id)),
        agent=agent,
        scope=run.scope,
        created_at=change.now,
        metadata=run.metadata,
        requesters=run.requesters,
        trace=run.trace,
        resumed=run.resumed,
        limits=budget.remaining(run, limits, change.now),
        ancestors=(*run.ancestors, Relative(run.id, run.agent, run.speaker)),
        already_started=run.already_started,
        sensitive=run.sensitive,
        called=run.called,
    )
    call.state, call.child = CallState.DELEGATED, Relative(child.id, agent)
    change.effects.child = NewRun.of(child, task)
    return child.id


def outcome_of(child: Run) -> Result:
    if child.error is None:
        return Result(child.output or "")
    text = f"The sub-agent {child.agent} ended {child.status} ({child.error.code}): {child.error.message}"
    return Result(text, "error", code=ErrorCode.TOOL_ERROR)


def add_spending(change: Change, spent: RunUsage) -> None:
    usage = change.run.usage
    for field in RunUsage.__struct_fields__:
        setattr(usage, field, getattr(usage, field) + getattr(spent, field))


def add_late_spending(change: Change, spent: RunUsage) -> None:
    """Spending that comes after the call's result must still show, in this run and in those above."""
    add_spending(change, spent)
    if change.run.ended:
        tell_parent(change, spent)
