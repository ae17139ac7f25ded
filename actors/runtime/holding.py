"""Holding a step that would call a model while its tenant's quota is used up.

A step arrives with word of whether its tenant has a quota at all, so that other tenants' steps need not ask.
"""

from functools import partial

from interlock.actors.runtime.job import Job
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.holds import set_hold
from interlock.guardrails.judge import LLMJudge
from interlock.schemas.holds import Hold
from interlock.schemas.run import Op, Relative

_MAY_ASK = (Op.CHECK_INPUT, Op.CALL_MODEL, Op.CHECK_OUTPUT)


async def is_set_aside(job: Job) -> bool:
    """Otherwise the step may go on, and its run no longer says that it is held."""
    if job.step.op not in _MAY_ASK or not (job.run.hold or (job.delivery.quota and _asks_a_model(job))):
        return False
    store = job.services.connection.spending
    hold = await store.hold_on(job.run)
    await job.advance(lambda change: set_hold(change, hold))
    if hold is not None:
        await store.set_aside(job.run, job.delivery.entry, hold)
    return hold is not None


def _asks_a_model(job: Job) -> bool:
    if job.step.op is Op.CALL_MODEL:
        return not job.setup.modelless
    if job.run.seq == 0 and "guardrail" in job.setup.before:  # this step only stops at that breakpoint
        return False
    guardrails = job.agent.input_guardrails if job.step.op is Op.CHECK_INPUT else job.agent.output_guardrails
    return any(isinstance(guardrail, LLMJudge) for guardrail in guardrails)


async def follow_child(job: Job) -> None:
    """These messages may overtake each other, so each looks at the child until the two runs agree."""
    while True:
        await job.committer.reload()
        if (child := job.run.child) is None or job.run.ended:
            return
        head = await job.services.runs.load(child.id)
        if (hold := head.run.hold if head else None) == job.run.hold:
            return
        await job.commit(partial(_copy_hold, child, hold), last=False)


def _copy_hold(child: Relative, hold: Hold | None, change: Change) -> None:
    if change.run.child == child:
        set_hold(change, hold)
