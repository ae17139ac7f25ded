"""Asking a run's `cancel` callbacks: its own agents', and those of the runs above it."""

from interlock.actors.runtime.hooks import Halt
from interlock.actors.runtime.job import Job
from interlock.actors.transitions.ending import cancellation
from interlock.agents.by_scope import value_for
from interlock.agents.callbacks import call_within, describe_error, running_run
from interlock.schemas.limits import CHECK_TIMEOUT


async def halt_if_cancelled(job: Job) -> None:
    own = job.agent
    if not job.run.ancestors and own.run_policy.cancel is None and own.first is None:
        return
    above = [
        (run.id, job.services.agents.get(name or "")) for run in job.run.ancestors for name in (run.agent, run.speaker)
    ]
    for run_id, agent in (*above, (job.run.id, own.first), (job.run.id, own)):
        if agent is None:
            continue
        token = running_run.set(run_id)
        try:
            by_scope = agent.by_scope.get("run_policy") if run_id != job.run.id else None
            cancel = (await value_for(job.run.scope, by_scope) if by_scope else agent.run_policy).cancel
            reason = "its cancel callback said so" if cancel and await call_within(CHECK_TIMEOUT, cancel) else ""
        except Exception as error:
            reason = f"its cancel callback raised {describe_error(error)}"
        finally:
            running_run.reset(token)
        if reason:
            raise Halt(cancellation(reason=reason))
