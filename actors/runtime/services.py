"""What the steps of one worker share."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context
from typing import Any

from interlock.actors.runtime.ended_runs import EndedRuns
from interlock.actors.runtime.rule_book import RuleBook
from interlock.actors.runtime.transcripts import Transcripts
from interlock.actors.transitions.change import Setup
from interlock.agents.channel import Channel, Deployment
from interlock.agents.mcp.pool import Pool
from interlock.agents.retention import Retention
from interlock.agents.spec import AgentSpec, Modelless
from interlock.broker.queue.permits import Permits, Quota
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.stores.connection import Connection
from interlock.broker.stores.decision_stream import DecisionStream
from interlock.broker.transport.script_runner import DIRECTORY
from interlock.models.limited import Limited
from interlock.schemas.codec import dumps
from interlock.schemas.journal import Chain, Record
from interlock.schemas.notices import NoticeKind, notice_kind
from interlock.schemas.run import Op, Run
from interlock.schemas.steps import ANY_AGENT, NOTIFY, Send, Step, lane


class Services:
    def __init__(
        self, deployment: Deployment, channels: Mapping[str, Channel], retention: Retention, scheduler: Scheduler
    ) -> None:
        self.agents = agents = deployment.agents
        self.people = deployment.people
        self.channels = channels
        self.retention = retention
        self.in_hand: Counter[str] = Counter()  # slow work by whose it is, so that nobody's takes every slot
        self.scheduler = scheduler
        self.connection = stores = Connection(scheduler.runner)
        scheduler.holdings.callback(stores.cold.close)
        if self.people.sign_in is not None:
            self.people.sign_in.use(stores)
        self.runs, self.sessions, self.vault = stores.runs, stores.sessions, stores.vault
        self.outboxes, self.removals, self.workers = stores.outboxes, stores.removals, stores.workers
        self.files, self.grants, self.calls = stores.files, stores.grants, stores.calls
        self.claims = stores.claims
        self.rules = RuleBook(scheduler, stores.rules)
        self.ended_runs = EndedRuns(scheduler, self.runs)
        self.started_at = scheduler.runner.now(DIRECTORY)
        self.started = time.time()  # as its card says
        self.decision_stream = DecisionStream(scheduler.runner)
        self.transcripts = Transcripts(self.runs, self.sessions)
        self.plain_setup = Setup(Chain.from_environment())
        self.setups = {name: self.setup_of(agent) for name, agent in agents.items()}
        self.deps: Any = None  # what the app's lifespan has yielded
        self.mcp_pool = Pool(self.spawn)
        self._mcp_servers = {server for agent in agents.values() for server in agent.mcp_servers}
        self.all_permits: dict[Quota, Permits] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self._no_context = Context()  # or a task would hold that of the step which started it

    def setup_of(self, agent: AgentSpec) -> Setup:
        return self.plain_setup._replace(
            modelless=isinstance(agent, Modelless),
            sensitive=agent.takes_secrets,
            consults=bool(agent.confirm or agent.hitl_hook or "on_interrupt" in agent.hooks),
            before=agent.interrupt_before,
            after=agent.interrupt_after,
        )

    async def disconnect(self) -> None:
        """Leaves the MCP servers, and ends those that this worker started."""
        await asyncio.gather(self.mcp_pool.close(), *(server.disconnect() for server in self._mcp_servers))

    def listeners(self, run: Run, records: Sequence[Record]) -> list[str]:
        """The channels that want to hear of any of these records."""
        kinds = {kind for record in records if (kind := notice_kind(record))}
        return [name for name, channel in self.channels.items() if any(_wants(channel, kind, run) for kind in kinds)]

    def notifications(self, run: Run, records: Sequence[Record]) -> dict[str, Send]:
        if not self.channels:
            return {}
        to = lane(NOTIFY, run.agent if run.agent in self.agents else ANY_AGENT)
        names = self.listeners(run, records)
        return {name: Send(to, dumps(Step(Op.NOTIFY, run.id, note=name)), run.id) for name in names}

    def permits(self, model: Limited) -> Permits:
        quota = Quota(model.name, model.max_concurrent, model.calls_per_minute)
        if quota not in self.all_permits:
            self.all_permits[quota] = Permits(self.scheduler, quota)
        return self.all_permits[quota]

    @property
    def waiting_for_permits(self) -> int:
        return sum(permits.waiting for permits in self.all_permits.values())

    @contextmanager
    def counted(self, whose: str) -> Iterator[None]:
        self.in_hand[whose] += 1
        try:
            yield
        finally:
            self.in_hand[whose] -= 1
            if not self.in_hand[whose]:
                del self.in_hand[whose]

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Starts a task that a stopping worker waits for."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard, context=self._no_context)
        return task


def _wants(channel: Channel, kind: NoticeKind, run: Run) -> bool:
    try:
        return channel.wants(kind, agent=run.agent, scope=run.scope, metadata=run.metadata)
    except Exception:
        return True  # delivery asks again, and treats the exception as a failed attempt
