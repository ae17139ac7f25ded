"""One delivered step: it loads, does its stage's I/O, computes a transition and commits."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from interlock.actors.observers import tell_error
from interlock.actors.services import Services
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end
from interlock.agents.callbacks import Unwind
from interlock.agents.secrets import scrub
from interlock.agents.spec import AgentSpec
from interlock.broker.lanes import Delivery
from interlock.broker.runs import Head
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Commit, Entry, Reply, SessionEnd
from interlock.schemas.counts import counts_of
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.run import Limits, Op, decode_run
from interlock.schemas.steps import Step, addressed
from interlock.schemas.tallies import tallies_of

log = logging.getLogger("interlock.worker")

T = TypeVar("T")

INBOX_REPLY = "inbox:"
# Marks a step's result or an answer among a run's secrets. It holds a credential, but is not one itself.
REPLAY_SECRET = "replay "


class Overtaken(Unwind):
    """The step is no longer this worker's to do."""


class StartRefused(Exception):
    """Redis knew a reason why a call may not start; see start_guards.lua."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Job:
    def __init__(
        self, services: Services, delivery: Delivery, step: Step, head: Head, begin: Callable[["Job"], None]
    ) -> None:
        self.services = services
        self.delivery = delivery
        self.step = step
        self.version, self.run, self.held = head
        self.setup = services.setups.get(self.run.agent, services.plain_setup)
        self.acknowledged = False
        self._error_told = False
        self._begin = begin
        self._committing: asyncio.Lock | None = None

    @property
    def agent(self) -> AgentSpec:
        return self.services.agents[self.run.agent]

    @property
    def now(self) -> int:
        return self.services.intake.link.now(self.delivery.partition)

    @property
    def limits(self) -> Limits:
        return self.agent.run_policy.limits.tightened(self.run.limits)

    @property
    def current(self) -> bool:
        """Whether the run still waits for this main-line step."""
        return self.run.op is self.step.op and self.run.step == self.step.n

    def secrets(self) -> list[Any]:
        """The credentials that the run has met."""
        kept = self.run.secrets.items()
        return [self.services.vault.open(sealed) for name, sealed in kept if not name.startswith(REPLAY_SECRET)]

    def scrub(self, value: T, *also: Any) -> T:
        if not self.run.secrets and not also:
            return value
        return scrub(value, [*self.secrets(), *also])  # type: ignore[no-any-return]

    def share(self) -> None:
        """Lets several tasks commit through this job."""
        self._committing = self._committing or asyncio.Lock()

    async def advance(self, transition: Callable[[Change], T]) -> T:
        """Commits a main-line transition, if the run still waits for this step and this worker still holds it."""

        def if_current(change: Change) -> T:
            if not self.current:
                raise Overtaken
            return transition(change)

        return await self.commit(if_current)

    async def end(self, ending: Ending, first: Callable[[Change], object] | None = None) -> None:
        ending = ending._replace(message=self.scrub(ending.message))
        await self.foretell(ending)

        def transition(change: Change) -> None:
            if first is not None:
                first(change)
            end(change, ending)

        await (self.advance if self.step.main_line else self.commit)(transition)

    async def foretell(self, ending: Ending | None) -> None:
        """Tells the hooks of an error ahead of its commit, so that they have run when the run's caller hears of it."""
        if ending is not None and not self.run.ended:
            await self._tell_error(ending.code, ending.message)

    def rehearse(self, transition: Callable[[Change], T]) -> T:
        """What a transition would give, worked out on a copy of the head."""
        return transition(Change(decode_run(dumps(self.run)), self.now, self.setup))

    async def commit(
        self, transition: Callable[[Change], T], *, fenced: bool = True, last: bool = True, dead: str | None = None
    ) -> T:
        """Commits a transition, computing it again from the newer head if another commit came first.

        A main-line entry is acknowledged once its step is over; any other by its `last` commit.
        """
        if self._committing is None:
            return await self._commit(transition, fenced, last, dead)
        async with self._committing:
            return await self._commit(transition, fenced, last, dead)

    async def reload(self) -> None:
        head = await self.services.runs.load(self.run.id)
        if head is None:
            raise Overtaken
        self.version, self.run = head.version, head.run

    async def _commit(self, transition: Callable[[Change], T], fenced: bool, last: bool, dead: str | None) -> T:
        while True:
            change = Change(self.run, self.now, self.setup)
            try:
                result = transition(change)
                if not change.touched:
                    return result
                change.close()
                commit = self._describe(change, fenced, last, dead)
                if commit.ended and self.run.in_session:
                    commit.session = await self._session_end(change)
                if await self._send(change, commit):
                    break
            except Exception:
                await self.reload()  # the head in memory may be half changed
                raise
        if commit.ended and log.isEnabledFor(logging.DEBUG):
            log.debug("run of %s ended as %s", self.run.agent, self.run.status)
        if commit.ended and self.run.error is not None and dead is None:
            await self._tell_error(self.run.error.code, self.run.error.message)
        return result

    async def _tell_error(self, code: ErrorCode, message: str) -> None:
        if not self._error_told and self.run.agent in self.services.agents:
            self._error_told = True
            await tell_error(self.agent, self.run.id, code, message)

    async def _session_end(self, change: Change) -> SessionEnd:
        run = change.run
        messages = await self.services.transcripts.final_messages(run, change.records)
        always = {name: dumps(by) for name, by in run.always.items()}
        return SessionEnd(run.scope.key(), dumps(run.scope), [dumps(message) for message in messages], always)

    def _describe(self, change: Change, fenced: bool, last: bool, dead: str | None) -> Commit:
        run, step = change.run, self.step
        reply = None
        if change.receipt is not None and step.ballot is not None:
            client = step.reply
            if client and client.startswith(INBOX_REPLY):
                change.send(Step(Op.POST_RECEIPT, run.id, receipt=change.receipt, reply=client))
                client = None
            reply = Reply(step.ballot.id, dumps(change.receipt), client)
        return Commit(
            run=run.id,
            token=new_token(),
            version=self.version,
            state=dumps(run),
            resting=run.resting,
            ended=run.ended and not change.was_ended,
            held=change.held,
            first_seq=1 if change.journal else change.first_seq,
            records=[dumps(record) for record in change.journal or change.records] or None,
            opened=change.opened or None,
            closed=change.closed or None,
            timers=change.timers or None,
            stopped_timers=change.stopped_timers or None,
            sends=change.sends or None,
            next=addressed(change.next, run) if change.next else None,
            reply=reply,
            entry=self.delivery.entry,
            fenced=fenced,
            ack=not self.acknowledged and (not self.current if step.main_line else last),
            dead=dead,
            ancestors=[ancestor.id for ancestor in run.ancestors] or None,
            starts=change.starts or None,
            spent=change.spent or None,
            rate=change.rate,
            lock=change.lock,
            unlocks=change.unlocks or None,
            notify=self.services.notifications(run, change.records) or None,
            child=change.child,
            tallies=tallies_of(change.records) if change.opened or change.closed else None,
            counts=counts_of(change.records, change.closed, step, run, self.delivery.entry, self.acknowledged),
        )

    async def _send(self, change: Change, commit: Commit) -> bool:
        """False after a conflict. A next step that this worker has room for comes straight back to it."""
        services, partition = self.services, self.delivery.partition
        feed = services.intake.feeds.get(commit.next.lane) if commit.next else None
        commit.keep_next = feed is not None and feed.reserve()
        kept = None
        try:
            outcome, detail, head = await services.runs.commit(partition, commit)
            if outcome == "ok" and detail and commit.next:
                kept = Delivery(
                    partition, Entry(commit.next.lane, detail, services.intake.consumer, self.run.scope.tenant)
                )
        finally:
            if feed is not None and commit.keep_next:
                feed.end_reservation(kept)
        if head is not None:
            self.version, self.run, self.held = head
            return False
        if outcome != "ok":
            self.acknowledged = self.acknowledged or outcome == "lost"  # it is the new owner's to acknowledge
            await self.reload()
            raise StartRefused(detail) if outcome == "refused" else Overtaken
        self.version += 1
        self.acknowledged = self.acknowledged or commit.ack
        if change.held is not None:
            self.held = change.held.encode()
        services.transcripts.committed(self.run, change.records)
        if kept is not None and change.next is not None:
            self._hand_on(kept, change.next, commit.state)
        return True

    def _hand_on(self, delivery: Delivery, step: Step, state: str) -> None:
        # The next job gets its own copy of the head, since this one may commit again.
        head = Head(self.version, decode_run(state), self.held)
        self._begin(Job(self.services, delivery, step, head, self._begin))
