"""The actor that delivers notices to channels.

A run and a channel have one message at most, which means "catch up with the journal". So notices go out in order and
never race. A channel gets only a share of a worker's slots, so a slow one holds up nothing but itself.
"""

import asyncio
import logging
import random
import resource
from collections.abc import AsyncIterator

from interlock.actors.runtime.committer import Handled, Overtaken, PutOff, SetAside
from interlock.actors.runtime.job import Job
from interlock.agents.callbacks import call_user, describe_error
from interlock.agents.channel import Channel, DeliveryError, Postponed
from interlock.schemas.codec import dumps
from interlock.schemas.holds import Hold
from interlock.schemas.journal import Record
from interlock.schemas.notices import Notice, NoticeKind, Outbox, notice_kind
from interlock.schemas.requests import RequestState
from interlock.schemas.results import RunResult
from interlock.schemas.rules import Cause
from interlock.schemas.run import Op
from interlock.schemas.steps import Step
from interlock.schemas.text import storable

log = logging.getLogger("interlock.channel")

DELIVERY_TIMEOUT = 60.0
GIVE_UP_AFTER = 3 * 86400.0
_LONGEST_BACKOFF = 300.0
_TURN_AGAIN_MS = 250
_MOST_AT_ONCE = 256
_SHARE_OF_FREE = 8
_ALL_CHANNELS = "notices"


async def notify(job: Job) -> Handled:
    """The outbox's scripts acknowledge the entry."""
    store, name, services = job.services.outboxes, job.step.note, job.services
    mine = f"{_ALL_CHANNELS} to {name}"
    if services.in_hand[mine] >= _share(job):
        await store.join_line(job.delivery, name)
        return SetAside()
    try:
        with services.counted(_ALL_CHANNELS), services.counted(mine):
            put_off = await _catch_up(job)
    except Overtaken:
        return SetAside()
    # Two for one where there is room, so that the line speeds up to the channel's whole share.
    await store.close(job.delivery, job.run.id, name, room=min(2, _share(job) - services.in_hand[mine]))
    return put_off or SetAside()


def _share(job: Job) -> int:
    """How many deliveries one channel may have in hand: a part of what is free, so some always is, and at least one."""
    prefetcher = job.services.scheduler.prefetchers.get(job.delivery.entry.lane)
    slots = prefetcher.capacity if prefetcher else 0
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors != resource.RLIM_INFINITY:
        slots = min(slots, descriptors // 2)
    return max(1, min(_MOST_AT_ONCE, (slots - job.services.in_hand[_ALL_CHANNELS]) // _SHARE_OF_FREE))


async def _catch_up(job: Job) -> PutOff | None:
    """With a record number in the step, a dead letter is being retried, and only that notice goes out."""
    store, name, only = job.services.outboxes, job.step.note, job.step.n
    outbox = await store.open(job.delivery, job.run.id, name)
    if outbox is None:
        return PutOff(_TURN_AGAIN_MS)
    while True:
        await job.committer.reload()
        async for record, more in _due(job, name, only - 1 if only else outbox.seq, only or job.run.seq):
            if put_off := await _pass_on(job, name, record, outbox, more):
                return put_off
        outbox.seq = outbox.seq if only else max(outbox.seq, job.run.seq)
        if await store.end_delivery(job.delivery, job.run.id, name, outbox, one_off=bool(only)):
            return None


async def _due(job: Job, name: str, after: int, through: int) -> AsyncIterator[tuple[Record, bool]]:
    """The records that the channel is to hear of, each with whether another follows."""
    services, run, held = job.services, job.run, None
    async for record in services.runs.journal(run.id, after=after):
        if record.seq > through:
            break
        kind = notice_kind(record)
        if kind is NoticeKind.RUN_ENDED and run.went_on_after(record.seq):
            continue  # it would show the run as it stands now
        if kind and (name not in services.channels or name in services.listeners(run, [record])):
            if held:
                yield held, True
            held = record
    if held:
        yield held, False


async def _pass_on(job: Job, name: str, record: Record, outbox: Outbox, more: bool) -> PutOff | None:
    """A notice that is put off holds up all that follow."""
    services, run = job.services, job.run
    kind, channel = notice_kind(record), services.channels.get(name)
    in_order = not job.step.n
    assert kind is not None
    dead = None
    try:
        await _deliver(job, channel, kind, record, outbox, more)
    except Exception as error:
        reason = describe_error(error)
        failure = error if isinstance(error, DeliveryError) else DeliveryError(reason)
        if in_order and not failure.permanent and job.now - record.at < GIVE_UP_AFTER * 1000:
            outbox.failures += 1
            backoff = min(_LONGEST_BACKOFF, 2.0 ** min(outbox.failures - 1, 16)) * random.uniform(0.5, 1)
            asked = failure.retry_after
            delay = min(asked, GIVE_UP_AFTER) if isinstance(asked, int | float) and asked > 0 else backoff
            if not isinstance(failure, Postponed):
                log.warning("%s could not take %s; trying again in %.1f s (%s)", name, kind, delay, reason)
            await services.outboxes.save(job.delivery, run.id, name, outbox)
            return PutOff(max(1, round(delay * 1000)))
        log.error("%s could not take %s, which is now a dead letter (%s)", name, kind, reason)
        dead = dumps(Step(Op.NOTIFY, run.id, record.seq, note=name)), f"{name}: {reason}"
    if in_order:
        outbox.seq, outbox.failures = record.seq, 0
    if not await services.outboxes.save(job.delivery, run.id, name, outbox, dead=dead):
        raise Overtaken
    return None


async def _deliver(
    job: Job, channel: Channel | None, kind: NoticeKind, record: Record, outbox: Outbox, more: bool
) -> None:
    if channel is None:
        raise DeliveryError("this worker's app has no channel of that name")
    if not channel.wants(kind, agent=job.run.agent, scope=job.run.scope, metadata=job.run.metadata):
        return
    request, request_id = None, record.facts.get("vote") or record.facts.get("request")
    if request_id and (history := await job.services.runs.request_history(request_id)):
        request = RequestState(job.run.show(history.request), history.settlement)
    call = record.facts | (record.payload or {}) if kind in (NoticeKind.RUN_PROGRESS, NoticeKind.CALL_DENIED) else {}
    notice = Notice(
        id=f"{job.run.id}-{record.seq}",
        kind=kind,
        at=record.at / 1000,
        attempt=outbox.failures + 1,
        run=RunResult.of(job.run),
        request=request,
        text=(record.payload or {}).get("text", ""),
        tool=call.get("tool"),
        call_id=call.get("call_id"),
        causes=tuple(Cause(**cause) for cause in call.get("causes", ())),
        hold=Hold(**record.facts) if kind is NoticeKind.RUN_HELD else None,
        more=more,
        taken_over=job.delivery.deliveries > 1,
    )
    notes = dict(outbox.notes)
    try:
        async with asyncio.timeout(DELIVERY_TIMEOUT):
            await call_user(channel.deliver, notice, notes)
    finally:
        # An outbox that could not be stored or read back would stop all of the run's later notices.
        outbox.notes = {name: note for name, note in notes.items() if _is_text(name) and _is_text(note)}
    if len(outbox.notes) < len(notes):
        raise DeliveryError("notes can hold only text", permanent=True)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and storable(value) == value
