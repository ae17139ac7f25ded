"""The steps of a gateway's call that come from its caller, or from its silence."""

from interlock.actors.runtime.job import Job
from interlock.actors.tool.tool_results import Report
from interlock.actors.transitions import presence
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import let_go
from interlock.actors.transitions.results import Result


async def proceed(job: Job) -> None:
    await job.commit(lambda change: presence.proceed(change, job.step.note, job.step.at))


async def lapse(job: Job) -> None:
    await job.commit(presence.lapse)


async def report(job: Job) -> None:
    outcome, caller = job.step.outcome, job.run.caller
    assert outcome is not None and caller is not None
    if outcome.unknown:
        await job.commit(lambda change: presence.lose(change, outcome.ticket, "its caller cannot tell how it ended"))
        return
    result = Report(
        0, outcome.ticket, caller.tool, Result(outcome.text, "error" if outcome.failed else "success", outcome.data)
    )
    await result.review(job, {})

    def transition(change: Change) -> None:
        result.apply(change)
        let_go(change)

    await job.commit(transition)
