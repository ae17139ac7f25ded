"""Keeps a body that must not run twice from running on a start that a failover could lose."""

from interlock.actors.job import Job, Overtaken
from interlock.actors.transitions.calls import held_by


async def secure_start(job: Job, index: int, attempt: str, step: str | None = None) -> None:
    """Returns once the replicas have the start of this call or step. If the start is gone, the body is not to run."""
    replicated, run = await job.services.replicas.safe_head(job.run.id)
    if not replicated:
        return
    call = held_by(run, index, attempt) if run is not None else None
    if call is None or (step is not None and step not in call.open_steps):
        await job.reload()  # the head in memory may be one that Redis has lost
        raise Overtaken
