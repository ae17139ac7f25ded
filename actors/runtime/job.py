"""One delivered step as its handler sees it: the run, its agent, its secrets, and ways to commit a transition."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from interlock.actors.runtime.committer import Committer, Options, Overtaken
from interlock.actors.runtime.hooks import tell_error
from interlock.actors.runtime.run_secrets import RunSecrets
from interlock.actors.runtime.services import Services
from interlock.actors.transitions.calls import Ruling
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, end
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.spec import AgentSpec
from interlock.agents.tools.signature import Bound
from interlock.agents.tools.tool import Tool
from interlock.broker.stores.lanes import Delivery
from interlock.schemas.calls import Runner
from interlock.schemas.errors import ErrorCode
from interlock.schemas.parts import Head
from interlock.schemas.run import Limits, Run, RunStatus
from interlock.schemas.steps import Step

log = logging.getLogger("interlock.worker")

T = TypeVar("T")

_NO_TOOLS = frozenset[str]()


class Finding(NamedTuple):
    """The gates' ruling, and for a cleared call the very values and tool that its digest covers."""

    ruling: Ruling
    bound: Bound | None = None
    tool: Tool | None = None


class Begun(NamedTuple):
    """Calls whose start is committed under `token`: by index, the tool and the arguments that passed the gates."""

    token: str
    calls: dict[int, tuple[Tool, Bound]]  # not looked up again, since an MCP server's list may have changed
    since: float  # the monotonic time before that commit


class Answer(NamedTuple):
    """What a function of the scope has returned, and when it was asked, on the monotonic clock."""

    value: Any
    asked_at: float


class Dispatch(NamedTuple):
    """How a job hands its run on to the next one in the same worker."""

    begin: Callable[["Job"], None]
    start_early: Callable[["Job", Change], Awaitable[Begun | None]]


class Job:
    def __init__(self, services: Services, delivery: Delivery, step: Step, head: Head, dispatch: Dispatch) -> None:
        self.services = services
        self.delivery = delivery
        self.step = step
        self.committer = Committer(services, delivery, step, head)
        self.secrets = RunSecrets(services.vault, self.committer)
        self.scrub = self.secrets.scrub
        self.setup = services.setups.get(head.run.agent, services.plain_setup)
        self.begun: Begun | None = None
        self.next: Job | None = None  # the next step, to be done once this one's handler has returned
        self.findings: dict[int, Finding] = {}  # what the gates made of the turn that this very job opens
        self.read: frozenset[str] = _NO_TOOLS  # tools whose results the model read for that turn
        self._dispatch = dispatch
        self._error_told = False
        self.answers: dict[object, Answer] = {}
        self.lacks_settings = ""  # why a function of the scope gave none
        self._agent: AgentSpec | None = None
        if head.run.speaker in services.agents and head.run.agent in services.agents:
            self.speak_as(services.agents[head.run.speaking].taking_over_from(services.agents[head.run.agent]))

    @property
    def run(self) -> Run:
        """As Redis last confirmed it."""
        return self.committer.head.run

    @property
    def held(self) -> bytes:
        return self.committer.head.held

    @property
    def agent(self) -> AgentSpec:
        """The one that now speaks, and once `settings.load` has run, as it is for the run's scope."""
        if self._agent is not None:
            return self._agent
        agent, caller = self.services.agents[self.run.agent], self.run.caller
        if caller is not None and caller.runner is not Runner.GATEWAY and isinstance(agent, Gateway):
            return agent.for_callers_tools
        return agent

    def speak_as(self, agent: AgentSpec) -> None:
        self._agent, self.setup = agent, self.services.setup_of(agent)

    @cached_property
    def holdings(self) -> ExitStack:
        """What is given back when the step is over."""
        return ExitStack()

    def close(self) -> None:
        if "holdings" in self.__dict__:
            self.holdings.close()

    @property
    def spender(self) -> str:
        return self.agent.name if self.run.agent in self.services.agents else self.run.agent

    @property
    def now(self) -> int:
        return self.services.scheduler.runner.now(self.delivery.partition)

    @property
    def limits(self) -> Limits:
        agent = self.agent
        limits = agent.run_policy.limits.tightened(self.run.limits)
        return limits if agent.first is None else limits.tightened(agent.first.run_policy.limits)

    @property
    def current(self) -> bool:
        return self.step.awaited_by(self.run)

    async def commit(
        self, transition: Callable[[Change], T], *, fenced: bool = True, last: bool = True, dead: str | None = None
    ) -> T:
        result, change = await self.committer.commit(transition, self.setup, Options(fenced, last, dead), self)
        run = change.run
        if change.effects.ended:
            if run.status is RunStatus.FAILED and run.error:
                log.error("run of %s failed (%s): %s", run.agent, run.error.code, run.error.message)
            else:
                log.debug("run of %s ended as %s", run.agent, run.status)
            if run.error is not None and dead is None:
                await self._tell_error(run.error.code, run.error.message)
        return result

    def advance(self, transition: Callable[[Change], T]) -> Awaitable[T]:
        """Commits a main-line transition, if the run still waits for this step and this worker still holds it."""

        def if_current(change: Change) -> T:
            if not self.step.awaited_by(change.before):
                raise Overtaken
            return transition(change)

        return self.commit(if_current)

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

    def following(self, delivery: Delivery, step: Step, head: Head) -> "Job":
        return Job(self.services, delivery, step, head, self._dispatch)

    def start_early(self, change: Change) -> Awaitable[Begun | None]:
        return self._dispatch.start_early(self, change)

    def hand_on(self, delivery: Delivery, step: Step, head: Head, begun: Begun | None) -> None:
        job = self.following(delivery, step, head)
        job.begun, job.answers = begun, self.answers
        if self.committer.is_finished:
            self.next = job
        else:
            self._dispatch.begin(job)

    async def _tell_error(self, code: ErrorCode, message: str) -> None:
        if not self._error_told and self.run.agent in self.services.agents:
            self._error_told = True
            await tell_error(self.agent, self.run.id, code, message)
