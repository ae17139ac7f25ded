"""Asking a run's `cancel` callbacks: its own agent's, and those of the runs above it."""

from interlock.actors.runtime.hooks import Halt
from interlock.actors.runtime.job import Job
from interlock.actors.transitions.ending import cancellation
from interlock.agents.callbacks import call_within, describe_error, running_run
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.run import Relative


async def halt_if_cancelled(job: Job) -> None:
    if not job.run.ancestors and job.agent.run_policy.cancel is None:
        return
    for run in (*job.run.ancestors, Relative(job.run.id, job.run.agent)):
        agent = job.services.agents.get(run.agent)
        if agent is None or agent.run_policy.cancel is None:
            continue
        token = running_run.set(run.id)
        try:
            reason = "its cancel callback said so" if await call_within(CHECK_TIMEOUT, agent.run_policy.cancel) else ""
        except Exception as error:
            reason = f"its cancel callback raised {describe_error(error)}"
        finally:
            running_run.reset(token)
        if reason:
            raise Halt(cancellation(reason=reason))
