"""An app: agents that workers serve from one Redis."""

from collections.abc import Iterable, Mapping

from interlock.actors.worker.lifespan import Lifespan
from interlock.actors.worker.process import Worker
from interlock.actors.worker.stages import DEFAULT_CONCURRENCY, DEFAULT_DRAIN_TIMEOUT, Stages
from interlock.agent import Agent
from interlock.agents.channel import Channel
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.people import People, PeopleLookup, Person
from interlock.agents.policies import ApprovalPolicy
from interlock.agents.policy_agent import with_policies
from interlock.agents.reach import with_sub_agents
from interlock.agents.retention import Retention
from interlock.agents.spec import AgentSpec
from interlock.broker.queue.streams_broker import StreamsBroker
from interlock.channels.web.inbox.oidc.register import Register
from interlock.channels.web.inbox.oidc.settings import OIDC
from interlock.client.blocking import Client
from interlock.schemas.limits import DEFAULT_LEASE
from interlock.schemas.tenants import Tenant
from interlock.search import ConversationSearch


class App:
    """`redis_url` defaults to `REDIS_URL`. Making an app connects to nothing.

    Each worker enters `lifespan` once, and what that yields is `ctx.deps`.
    """

    def __init__(
        self,
        agents: Iterable[Agent] = (),
        *,
        gateways: Iterable[Gateway] = (),
        policies: Mapping[str, ApprovalPolicy] | None = None,
        redis_url: str | None = None,
        namespace: str = "interlock",
        channels: Iterable[Channel] = (),
        tenants: Mapping[str, Tenant] | None = None,
        people: Mapping[str, Person] | PeopleLookup | None = None,
        retention: Retention | None = None,
        search: ConversationSearch | None = None,
        lifespan: Lifespan | None = None,
        sign_in: OIDC | None = None,
    ) -> None:
        if isinstance(agents, AgentSpec):
            raise TypeError("App takes a list of agents: App([agent])")
        self.agents: dict[str, Agent] = {}
        for agent in agents:
            if isinstance(agent, Gateway):
                raise TypeError("a gateway goes into App(gateways=[...])")
            if not isinstance(agent, AgentSpec):
                raise TypeError(f"App takes a list of agents, not one with {agent!r:.80}")
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise ValueError(f"App has two agents named {agent.name!r}")
        self.gateways = [gateways] if isinstance(gateways, Gateway) else list(gateways)
        if not all(isinstance(each, Gateway) for each in self.gateways):
            raise TypeError("App.gateways takes a list of Gateway objects")
        served = with_policies(with_sub_agents([*self.agents.values(), *self.gateways]), policies)
        self.namespace = namespace
        self.broker = StreamsBroker(redis_url, namespace=namespace)
        self.client = Client(redis_url, namespace=namespace)
        known = People(people)
        if not isinstance(sign_in, OIDC | None):
            raise TypeError(f"App.sign_in takes an OIDC, not {sign_in!r:.80}")
        if sign_in is not None:
            known.sign_in = Register(sign_in, known, self.broker.address)
        self._stages = Stages(self.broker, served, channels, known, tenants, retention, lifespan)
        if not isinstance(search, ConversationSearch | None):
            raise TypeError(f"App.search takes a ConversationSearch, not {search!r:.80}")
        if search is not None:
            search.attach(self.client.aio)
            self._stages.index_with(search.retriever)
        self.deployment = self._stages.deployment
        self.lifespan = self._stages.lifespan
        self.channels = self._stages.channels
        for agent in self.agents.values():
            agent.app = self

    def worker(
        self,
        *,
        stages: Iterable[str] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        lease: float = DEFAULT_LEASE,
        drain_timeout: float = DEFAULT_DRAIN_TIMEOUT,
        ephemeral: bool = False,
    ) -> Worker:
        """A worker in this process, to start and stop or to use in a `with` block. One at a time for each app."""
        return Worker(self._stages, stages, concurrency, lease, drain_timeout, ephemeral)
