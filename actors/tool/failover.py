"""Keeps a body that must not run twice from running on a start that no longer stands.

A failover can lose the start. And if this worker was frozen after committing it, a person may have run the call again.
"""

import time

from interlock.actors.runtime.committer import Overtaken
from interlock.actors.runtime.job import Job
from interlock.actors.transitions.calls import held_by
from interlock.actors.transitions.ending import let_go


async def secure_start(job: Job, index: int, attempt: str, since: float, step: str | None = None) -> None:
    """Returns once the replicas have the start of this call or step, whose commit began at the monotonic time `since`.

    If the start is gone, the body is not to run.
    """
    replicated, run = await job.services.runs.safe_head(job.run.id)
    if time.monotonic() - since > job.services.scheduler.lease / 2:
        # A head that a replica lacks may only take the start away, never confirm it.
        head = await job.services.runs.load(job.run.id)
        if head is None or held_by(head.run, index, attempt) is None:
            replicated, run = True, None
    if not replicated:
        return
    call = held_by(run, index, attempt) if run is not None else None
    if call is None or (step is not None and step not in call.open_steps):
        await job.committer.reload()  # the head in memory may be one that Redis has lost
        if step is None:
            await job.commit(lambda change: let_go(change, attempt=attempt), fenced=False)
        raise Overtaken
