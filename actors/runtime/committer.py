"""Owns a step's head and its entry: commits transitions, tries again after a conflict, and acknowledges."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from interlock.actors.runtime.services import Services
from interlock.actors.transitions.change import Change, Setup
from interlock.agents.callbacks import Unwind
from interlock.agents.tracing import tracing
from interlock.broker.stores.lanes import Delivery
from interlock.models.tab import Tab
from interlock.schemas.commit import Commit
from interlock.schemas.counters import metrics_of, tallies_of
from interlock.schemas.holds import BUDGET
from interlock.schemas.parts import Head
from interlock.schemas.run import Op
from interlock.schemas.spending import Bill
from interlock.schemas.steps import Stage, Step, lane, stage_of

T = TypeVar("T")


class PutOff(NamedTuple):
    """The step comes back after `ms`. With `rank` it keeps its place, and its tenant's whole backlog waits."""

    ms: int
    rank: int | None = None


class SetAside(NamedTuple):
    """The step becomes a dead letter for this reason. Without one, a script has seen to its entry already."""

    dead_letter: str | None = None


# What a handler returns. None means done.
Handled = PutOff | SetAside | None


class Overtaken(Unwind):
    """The step is no longer this worker's to do."""


class StartRefused(Exception):
    """Redis knew a reason why a call may not start; see start_guards.lua."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class JournalAstray(Exception):
    """The journal does not end where the head says, so nothing can be added to it."""


class Successor(Protocol):
    """What a job does about a next step that stays in this worker, and whose its calls are."""

    @property
    def spender(self) -> str: ...

    def start_early(self, change: Change) -> Awaitable[Any]: ...

    def hand_on(self, delivery: Delivery, step: Step, head: Head, begun: Any) -> None: ...


class Options(Struct):
    """Unless `fenced`, a worker that has lost its lease may commit. With `dead`, the entry becomes a dead letter.

    A main-line entry is acknowledged once its step is over; any other by its `last` commit.
    """

    fenced: bool = True
    last: bool = True
    dead: str | None = None


class Committer:
    def __init__(self, services: Services, delivery: Delivery, step: Step, head: Head) -> None:
        self.head = head
        self.tab = Tab(budgeted=delivery.quota == BUDGET)
        self._services = services
        self._delivery = delivery
        self._step = step
        self._acknowledged = False
        self._may_start_early = True
        self._turns: asyncio.Lock | None = None

    @property
    def is_finished(self) -> bool:
        return self._acknowledged and self._turns is None

    def share(self) -> None:
        """Lets several tasks commit."""
        self._turns = self._turns or asyncio.Lock()

    def commit(
        self, transition: Callable[[Change], T], setup: Setup, options: Options, successor: Successor
    ) -> Awaitable[tuple[T, Change]]:
        if (turns := self._turns) is None:
            return self._until_stored(transition, setup, options, successor)

        async def in_turn() -> tuple[T, Change]:
            async with turns:
                return await self._until_stored(transition, setup, options, successor)

        # A user's task may be cancelled at any await. Its commit still has to finish, or the next step could be lost.
        task = self._services.spawn(in_turn())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return asyncio.shield(task)

    async def reload(self) -> None:
        head = await self._services.runs.load(self._step.run, held=True)
        if head is None:
            raise Overtaken
        self.head = head

    async def clear_tab(self, successor: Successor) -> None:
        """For the calls that no commit has carried."""
        if charges := self.tab.take():
            await self._services.connection.spending.charge(self.head.run, Bill(successor.spender, charges))

    async def settle(self, handled: Handled) -> None:
        """A step that its run still waits for is left pending, and so comes back after the lease."""
        lanes = self._services.scheduler.lanes
        if isinstance(handled, PutOff):
            await lanes.give_back(self._delivery, delay_ms=handled.ms, rank=handled.rank)
        elif handled is not None and handled.dead_letter:
            await lanes.bury(self._delivery, handled.dead_letter)
        elif handled is None and not self._acknowledged and not self._step.awaited_by(self.head.run):
            await lanes.ack(self._delivery)

    async def _until_stored(
        self, transition: Callable[[Change], T], setup: Setup, options: Options, successor: Successor
    ) -> tuple[T, Change]:
        """Computes the transition again from the newer head whenever another commit came first."""
        while True:
            before = self.head
            change = Change(before.run, self._services.scheduler.runner.now(self._delivery.partition), setup)
            result = transition(change)
            if not change.touched or await self._store(change, before, options, successor):
                return result, change

    async def _store(self, change: Change, before: Head, options: Options, successor: Successor) -> bool:
        """False if the transition must be computed again. A next step that there is room for stays in this worker."""
        services, scheduler = self._services, self._services.scheduler
        next_lane = lane(stage_of(change.next.op), change.run.agent) if change.next else ""
        prefetcher = scheduler.prefetchers.get(next_lane)
        prefetcher = prefetcher if prefetcher is not None and prefetcher.reserve() else None
        kept = begun = None
        try:
            if prefetcher is not None and change.run.op is Op.RUN_TOOLS and self._may_start_early:
                begun = await successor.start_early(change)
            commit = self._completed(change, options)
            if commit.ended and change.run.in_session:
                commit.session = await services.transcripts.session_end(change)
            commit.keep_next = prefetcher is not None
            if charges := (calls := self.tab.take()) + change.charges:
                commit.bill = Bill(successor.spender, charges)
            is_shared = commit.lock or commit.rate or commit.spends or commit.unlocks
            store = services.claims if is_shared else services.runs
            outcome, detail, head, quota = await store.commit(commit, before, change.run)
            if outcome != "ok":  # and not after an error, when they may have been counted
                self.tab.charges += calls
            if outcome == "ok" and detail:
                row = detail.encode(), b"", b"1", change.run.scope.tenant.encode(), quota
                kept = Delivery.of(self._delivery.partition, next_lane, scheduler.consumer, row)
        finally:
            if prefetcher is not None:
                prefetcher.end_reservation(kept)
        self.head = head or self.head
        if outcome != "ok":
            await self._turned_down(outcome, detail, has_head=head is not None, started_early=begun is not None)
            return False
        self._acknowledged = self._acknowledged or commit.ack
        services.transcripts.committed(change)
        if (commit.closed or commit.ended) and (spans := tracing()):
            spans.committed(change.run, change.records, list(commit.closed))
        if kept is not None and change.next is not None:
            successor.hand_on(kept, change.next, self.head, begun)
        return True

    def _completed(self, change: Change, options: Options) -> Commit:
        """The transition's effects, and what only this worker knows."""
        services, step, run = self._services, self._step, change.run
        commit = change.close(step)
        commit.entry, commit.fenced, commit.dead = self._delivery.entry, options.fenced, options.dead
        commit.ack = not self._acknowledged and (not step.awaited_by(run) if step.main_line else options.last)
        commit.opener = bool(commit.opened) and lane(Stage.APPROVAL, run.agent) in services.scheduler.prefetchers
        commit.notify = services.notifications(run, change.records)
        commit.metrics = metrics_of(change.records, commit.closed, step, run, commit.entry, self._acknowledged)
        if commit.opened or commit.closed:
            commit.tallies = tuple(tallies_of(change.records))
        return commit

    async def _turned_down(self, outcome: str, detail: str, *, has_head: bool, started_early: bool) -> None:
        """Returns if the transition is worth another try."""
        if outcome == "astray":
            raise JournalAstray
        self._acknowledged = self._acknowledged or outcome == "lost"  # it is the new owner's to acknowledge
        if not has_head:
            await self.reload()
        if outcome in ("lost", "gone"):
            raise Overtaken
        if outcome == "refused":
            if not started_early:
                raise StartRefused(detail)
            self._may_start_early = False
