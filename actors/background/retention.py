"""Dropping ended runs' payloads, and then the runs, once they are old enough."""

import logging
from collections.abc import Callable

from interlock.actors.runtime.committer import Handled, PutOff, SetAside
from interlock.actors.runtime.job import Job
from interlock.actors.runtime.services import Services
from interlock.actors.transitions import ending
from interlock.agents.callbacks import call_within, describe_error
from interlock.schemas.audit import export_of
from interlock.schemas.journal import Record

log = logging.getLogger("interlock.retention")

SWEEP_EVERY = 2.0
_ARCHIVE_TIMEOUT = 300.0
_NOT_YET = PutOff(5000)
_ARCHIVING = "archiving"
_MUST_ARCHIVE = "archive"


async def sweep(services: Services) -> float | None:
    """Queues a step for each run that is due. Returns the seconds until the next sweep, if that should be soon."""
    kept, agents = services.retention, list(services.agents)
    more = False
    for partition in services.scheduler.partitions:
        more |= await services.removals.sweep(
            partition,
            agents=agents,
            payloads=kept.payloads,
            runs=kept.runs,
            sessions=kept.sessions,
            note=_MUST_ARCHIVE if kept.archive else "",
        )
    return 0.05 if more else None


async def drop_payloads(job: Job) -> Handled:
    records = await _ready(job, job.services.retention.payloads, read=True)
    if not isinstance(records, list):
        return records
    return None if not records or await job.commit(lambda change: ending.drop_payloads(change, records)) else _NOT_YET


async def delete(job: Job) -> Handled:
    records = await _ready(job, job.services.retention.runs, read=False)
    if not isinstance(records, list):
        return records
    return None if await job.services.removals.delete_run(job.run, version=job.committer.head.version) else _NOT_YET


async def _ready(job: Job, age: float | None, *, read: bool) -> list[Record] | PutOff | SetAside:
    """The run's records, once they are archived."""
    run, services, archive = job.run, job.services, job.services.retention.archive
    if not run.ended:  # it has been retried, and its next end lists it again
        await services.scheduler.lanes.ack(job.delivery)
        return SetAside()
    ended_at = max(job.step.at, run.retry.at if run.retry else 0)
    # During a deploy, the worker that sent the step may have had another retention. Both must agree.
    if age is None or job.now - ended_at < round(age * 1000) or (job.step.note == _MUST_ARCHIVE and not archive):
        await services.removals.keep_run(run, job.delivery.entry, ended_at=ended_at)
        return SetAside()
    parent = await services.runs.load(run.ancestors[-1].id) if run.ancestors else None
    awaited = parent is not None and parent.run.child is not None and parent.run.child.id == run.id
    if run.locks or awaited or (services.channels and await services.outboxes.delivering(run.id)):
        return _NOT_YET
    archive = archive if run.bare_until < run.seq else None
    # Decisions share this stage's slots, so a slow archive gets only some of them.
    slots = max(1, services.scheduler.prefetchers[job.delivery.entry.lane].capacity // 4)
    if archive and services.in_hand[_ARCHIVING] >= slots:
        return _NOT_YET
    with services.counted(_ARCHIVING):
        return await _archived(job, archive, read=read)


async def _archived(job: Job, archive: Callable[..., object] | None, *, read: bool) -> list[Record] | PutOff:
    run, services = job.run, job.services
    records = [each async for each in services.runs.journal(run.id) if each.seq <= run.seq] if read or archive else []
    if archive is not None:
        lines = export_of(run, records, job.setup.chain, job.now)
        try:
            await call_within(_ARCHIVE_TIMEOUT, archive, lines)
        except Exception as error:
            log.error("the run is kept until it can be archived: %s", describe_error(error))
            return _NOT_YET
    return records
