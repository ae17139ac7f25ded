"""One delivered step: it loads, does its stage's I/O, computes a transition and commits."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from interlock.actors.runtime.committer import describe, session_end
from interlock.actors.runtime.hooks import tell_error
from interlock.actors.runtime.services import Services
from interlock.actors.transitions.calls import Finding
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end
from interlock.agents.callbacks import Unwind, traceback_of
from interlock.agents.spec import AgentSpec
from interlock.agents.tools.signature import Bound
from interlock.agents.tracing import tracing
from interlock.agents.values.scrubbing import scrub
from interlock.broker.stores.lanes import Delivery
from interlock.broker.stores.runs import Head
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Entry
from interlock.schemas.counters import counts_of
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import Limits, RunStatus, decode_run
from interlock.schemas.steps import Step, addressed
from interlock.schemas.vault import MissingKeyError

log = logging.getLogger("interlock.worker")

T = TypeVar("T")

# Marks a step's result or an answer among a run's secrets. It holds a credential, but is not one itself.
REPLAY_SECRET = "replay "
_WITHHELD = "(withheld, since it could not be checked for this run's secrets without their key)"


class Overtaken(Unwind):
    """The step is no longer this worker's to do."""


class StartRefused(Exception):
    """Redis knew a reason why a call may not start; see start_guards.lua."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Begun(NamedTuple):
    """Calls whose start is committed under `token`: their indexes, and the arguments that passed the gates."""

    token: str
    calls: dict[int, Bound]
    since: float  # the monotonic time before that commit


class Dispatch(NamedTuple):
    """How a job hands its run on to the next one in the same worker."""

    begin: Callable[["Job"], None]
    start_early: Callable[["Job", Change], Awaitable[Begun | None]]


class Job:
    def __init__(
        self,
        services: Services,
        delivery: Delivery,
        step: Step,
        head: Head,
        dispatch: Dispatch,
        begun: Begun | None = None,
    ) -> None:
        self.services = services
        self.delivery = delivery
        self.step = step
        self.version, self.run, self.held = head
        self.setup = services.setups.get(self.run.agent, services.plain_setup)
        self.acknowledged = False
        self._error_told = False
        self.begun = begun
        self.findings: dict[int, Finding] = {}  # what the gates made of the turn that this very job opens
        self._dispatch = dispatch
        self._may_start_early = True
        self._committing: asyncio.Lock | None = None
        self._met: list[Any] = []
        self._opened: dict[str, Any] = {}

    @property
    def agent(self) -> AgentSpec:
        return self.services.agents[self.run.agent]

    @property
    def now(self) -> int:
        return self.services.scheduler.runner.now(self.delivery.partition)

    @property
    def limits(self) -> Limits:
        return self.agent.run_policy.limits.tightened(self.run.limits)

    @property
    def current(self) -> bool:
        """Whether the run still waits for this main-line step."""
        return self.run.op is self.step.op and self.run.step == self.step.n

    def missing_key(self) -> MissingKeyError | None:
        return (
            self.services.vault.missing_key(self.run.sealed_values) if self.run.sensitive or self.run.secrets else None
        )

    def meet(self, secrets: Iterable[Any]) -> None:
        """Credentials that the run's head does not hold yet."""
        self._met += [secret for secret in secrets if secret not in self._met]

    def secrets(self) -> list[Any]:
        """The credentials that the run has met."""
        for name, sealed in self.run.secrets.items():
            if name not in self._opened and not name.startswith(REPLAY_SECRET):
                self._opened[name] = self.services.vault.open(sealed)
        return [*self._opened.values(), *self._met]

    def scrub(self, value: T, *also: Any) -> T:
        if not (self.run.secrets or self._opened or self._met or also):
            return value
        try:
            return scrub(value, [*self.secrets(), *also])  # type: ignore[no-any-return]
        except MissingKeyError:
            if not isinstance(value, str):
                raise
            return value and _WITHHELD  # type: ignore[return-value]

    def log_failure(self, what: str, error: BaseException, *, messages: bool = True) -> None:
        """Without `messages` where the exception may quote text that no guardrail has seen."""
        log.error("%s\n%s", what, traceback_of(error, messages=messages))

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
        if (committing := self._committing) is None:
            return await self._commit(transition, fenced, last, dead)

        async def in_turn() -> T:
            async with committing:
                return await self._commit(transition, fenced, last, dead)

        # A user's task may be cancelled at any await. Its commit still has to finish: the head in memory has changed,
        # and the next commit would build on records that Redis never got.
        task = self.services.spawn(in_turn())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)  # type: ignore[no-any-return]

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
                if await self._send(change, fenced, last, dead):
                    break
            except Exception:
                await self.reload()  # the head in memory may be half changed
                raise
        if self.run.status is RunStatus.FAILED and self.run.error and not change.was_ended:
            log.error("run of %s failed (%s): %s", self.run.agent, self.run.error.code, self.run.error.message)
        elif self.run.ended and not change.was_ended:
            log.debug("run of %s ended as %s", self.run.agent, self.run.status)
        if self.run.error is not None and not change.was_ended and dead is None:
            await self._tell_error(self.run.error.code, self.run.error.message)
        return result

    async def _tell_error(self, code: ErrorCode, message: str) -> None:
        if not self._error_told and self.run.agent in self.services.agents:
            self._error_told = True
            await tell_error(self.agent, self.run.id, code, message)

    async def _send(self, change: Change, fenced: bool, last: bool, dead: str | None) -> bool:
        """False if the transition must be computed again. A next step that there is room for stays in this worker."""
        services, partition = self.services, self.delivery.partition
        following = addressed(change.next, self.run) if change.next else None
        prefetcher = services.scheduler.prefetchers.get(following.lane) if following else None
        prefetcher = prefetcher if prefetcher is not None and prefetcher.reserve() else None
        kept = early = None
        try:
            if prefetcher is not None and self._may_start_early:
                early = await self._dispatch.start_early(self, change)
            commit = describe(services, self.step, change, self.version)
            commit.next, commit.keep_next = following, prefetcher is not None
            commit.entry, commit.fenced, commit.dead = self.delivery.entry, fenced, dead
            commit.ack = not self.acknowledged and (not self.current if self.step.main_line else last)
            commit.counts = counts_of(
                change.records, change.closed, self.step, self.run, commit.entry, self.acknowledged
            )
            if commit.ended and self.run.in_session:
                commit.session = await session_end(services, change)
            outcome, detail, head, version = await services.runs.commit(partition, commit)
            if outcome == "ok" and detail and following:
                kept = Delivery(
                    partition, Entry(following.lane, detail, services.scheduler.consumer, self.run.scope.tenant)
                )
        finally:
            if prefetcher is not None:
                prefetcher.end_reservation(kept)
        if outcome != "ok":
            await self._turned_down(outcome, detail, head, started_early=early is not None)
            return False
        self.version, self.run = version, change.run  # another task may have reloaded an older head meanwhile
        self.acknowledged = self.acknowledged or commit.ack
        if change.held is not None:
            self.held = change.held.encode()
        services.transcripts.committed(change)
        if (change.closed or commit.ended) and (spans := tracing()):
            spans.committed(change.run, change.records, change.closed)
        if kept is not None and change.next is not None:
            # The next job gets its own copy of the head, since this one may commit again.
            head = Head(self.version, decode_run(commit.state), self.held)
            self._dispatch.begin(Job(services, kept, change.next, head, self._dispatch, early))
        return True

    async def _turned_down(self, outcome: str, detail: str, head: Head | None, *, started_early: bool) -> None:
        """Returns if the transition is worth another try."""
        if head is not None:
            self.version, self.run, self.held = head
            return
        self.acknowledged = self.acknowledged or outcome == "lost"  # it is the new owner's to acknowledge
        await self.reload()
        if outcome != "refused":
            raise Overtaken
        if not started_early:
            raise StartRefused(detail)
        self._may_start_early = False
