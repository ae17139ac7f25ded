"""A parent run hearing that its child has ended."""

from interlock.actors.runtime.job import Job
from interlock.actors.tool.tool_results import Report
from interlock.actors.transitions import children, holds, turns
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import failure
from interlock.actors.transitions.results import Result
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import CallState, Op, RunUsage


async def child_ended(job: Job) -> None:
    spent = job.step.spent or RunUsage()
    if job.run.ended or job.step.n or job.run.op is Op.RETRY:
        await job.commit(lambda change: children.add_late_spending(change, spent))
        return
    waited_for = job.run.child
    if waited_for is None or waited_for.id != job.step.child:
        return
    index, call = next((i, call) for i, call in enumerate(job.run.calls) if call.state is CallState.DELEGATED)
    assert call.started is not None and call.attempt is not None
    head = await job.services.runs.load(waited_for.id)
    if head is not None and not head.run.ended:
        return  # a retry has asked too early, and the child will send word itself
    result, ending = Result("The sub-agent's run was deleted.", "error"), None
    if head is not None:
        result, error = children.outcome_of(head.run), head.run.error
        if error is not None and error.code is ErrorCode.LIMIT_UNENFORCEABLE:
            ending = failure(error.code, error.message)
    report = Report(index, call.attempt, call.tool, result._replace(text=job.scrub(result.text)), ending)
    await report.review(job, call.started.arguments)

    def transition(change: Change) -> None:
        if change.run.child == waited_for:
            holds.set_hold(change, None)
            children.add_spending(change, spent)
            turns.note_read(change, head.run.called if head else ())
            report.apply(change)

    await job.commit(transition)
