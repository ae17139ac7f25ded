"""Putting a transition's `Change` into the form that the commit script takes."""

from interlock.actors.runtime.services import Services
from interlock.actors.transitions.change import Change
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Commit, Reply, SessionEnd
from interlock.schemas.decisions import Outcome
from interlock.schemas.ids import new_token
from interlock.schemas.run import Op
from interlock.schemas.steps import Stage, Step, lane
from interlock.schemas.tallies import tallies_of

STREAM_REPLY = "inbox:"


def describe(services: Services, step: Step, change: Change, version: int) -> Commit:
    change.close()
    run = change.run
    reply = _reply(step, change)
    awaits = None if change.next else change.awaited()
    ends = run.ended and not change.was_ended
    return Commit(
        run=run.id,
        token=new_token(),
        version=version,
        state=dumps(run),
        resting=run.resting,
        ended=ends,
        late=change.was_ended and bool(change.records),
        held=change.held,
        first_seq=1 if change.journal else change.first_seq,
        records=list(map(dumps, change.journal or change.records)) or None,
        opened=change.opened or None,
        opener=bool(change.opened) and lane(Stage.APPROVAL, run.agent) in services.scheduler.prefetchers,
        closed=change.closed or None,
        timers=change.timers or None,
        stopped_timers=change.stopped_timers or None,
        withdrawn=change.withdrawn,
        sends=change.sends or None,
        awaits=awaits,
        awaits_nothing=awaits is None and change.next is None,
        parent_awaits=change.parents_message if ends else None,
        cuts_short=ends and (not step.main_line or bool(run.still_running)),
        reply=reply,
        ancestors=[ancestor.id for ancestor in run.ancestors] if run.ancestors else None,
        starts=change.starts or None,
        spent=change.spent or None,
        rate=change.rate,
        lock=change.lock,
        unlocks=change.unlocks or None,
        notify=services.notifications(run, change.records) or None,
        child=change.child,
        tallies=tallies_of(change.records) if change.opened or change.closed else None,
    )


async def session_end(services: Services, change: Change) -> SessionEnd:
    run = change.run
    messages = await services.transcripts.final_messages(change)
    always = {name: dumps(by) for name, by in run.always.items()}
    return SessionEnd(run.scope.key(), dumps(run.scope), list(map(dumps, messages)), always)


def _reply(step: Step, change: Change) -> Reply | None:
    if change.receipt is None or step.ballot is None:
        return None
    client, entry = step.reply, None
    if client and client.startswith(STREAM_REPLY):
        change.send(Step(Op.POST_RECEIPT, change.run.id, receipt=change.receipt, reply=client))
        entry, client = client.removeprefix(STREAM_REPLY), None
    return Reply(step.ballot.id, dumps(change.receipt), client, change.receipt.outcome is Outcome.INVALID, entry)
