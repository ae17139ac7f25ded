"""The approval actor's part in what operators do: changing the rules, and revoking grants."""

from interlock.actors.gates import examination, standing
from interlock.actors.runtime.job import Job
from interlock.actors.runtime.rule_book import Rules
from interlock.actors.transitions import reviewing
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import complete
from interlock.schemas.journal import Kind
from interlock.schemas.requests import Request, RequestKind


async def review(job: Job) -> None:
    job.services.rules.expect(job.step.n)
    rules = await job.services.rules.governing(job.run)
    calls = {
        request.id: job.run.calls[request.call]
        for request in job.run.requests
        if request.kind is RequestKind.APPROVAL and request.call is not None and _concerns(job, rules, request)
    }
    rulings = {id: (await examination.examine(job, call)).ruling for id, call in calls.items()}
    await job.commit(lambda change: reviewing.review(change, rulings))


def _concerns(job: Job, rules: Rules, request: Request) -> bool:
    """Most open requests have nothing to do with any rule, and their previews need not be made again."""
    tool = job.agent.tools.get(request.tool or "")
    if any(cause.rule for cause in request.causes):
        return True
    return tool is not None and bool(standing.verdict(job, rules, tool, request.arguments or {}).matches)


async def record(job: Job) -> None:
    """A client cannot write to a journal, since it may not have the audit key."""
    assert job.step.record is not None
    kind, facts = job.step.record

    def transition(change: Change) -> None:
        change.record(kind, facts)
        if kind is Kind.RULES_APPLIED and not change.run.ended:  # its run is there for nothing else
            complete(change)

    await job.commit(transition)
