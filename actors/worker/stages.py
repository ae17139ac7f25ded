"""The four stages as Dramatiq actors.

An actor holds a thread until it returns, and a model call takes seconds. So each actor only hands its delivery to the
process's event loop; the entry stays pending until the step's commit acknowledges it.
"""

import asyncio
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import dramatiq
from msgspec import structs

from interlock.actors.approval.relay import Relay
from interlock.actors.background.cooling import Cooling
from interlock.actors.background.indexing import INDEXING_AT_ONCE, Indexer
from interlock.actors.background.offering import OFFER_EVERY, Offering
from interlock.actors.background.retention import SWEEP_EVERY, sweep
from interlock.actors.runtime.fitness import check_keys_at_start
from interlock.actors.runtime.services import Services
from interlock.actors.worker.dispatcher import Dispatcher
from interlock.actors.worker.lifespan import Lifespan, OpenLifespan, checked_lifespan
from interlock.agents.channel import Channel, Deployment
from interlock.agents.gateway.declaration import Gateway
from interlock.agents.mcp.pool import IDLE_SECONDS
from interlock.agents.people import People
from interlock.agents.retention import Retention
from interlock.agents.retriever import Retriever
from interlock.agents.spec import DEFAULT_POLICY, AgentSpec
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.queue.streams_broker import HandOff, StreamsBroker
from interlock.broker.stores.directory import AgentCard
from interlock.broker.stores.lanes import Delivery
from interlock.broker.stores.workers import HEARTBEAT_EVERY, WorkerStore
from interlock.broker.transport.admission import check_server
from interlock.broker.transport.loop_thread import LoopThread, client_loop
from interlock.schemas.errors import InterlockError
from interlock.schemas.run import FORMAT
from interlock.schemas.scope import check_name
from interlock.schemas.steps import ANY_AGENT, INDEX, NOTIFY, Stage, lane
from interlock.schemas.tenants import Tenant
from interlock.schemas.workers import WorkerCard

log = logging.getLogger("interlock.worker")

DEFAULT_CONCURRENCY = 2000
DEFAULT_DRAIN_TIMEOUT = 30.0
_LEAVE_TIMEOUT = 1.0


def queue_of(stage: str) -> str:
    return f"interlock.{stage}"


class AtWork(NamedTuple):
    services: Services
    beat: Callable[[], Awaitable[None]]


class Stages(dramatiq.Middleware):
    """Declares the actors on a broker. As middleware it starts and drains the loop; it checks no message."""

    def __init__(
        self,
        broker: StreamsBroker,
        agents: Mapping[str, AgentSpec],
        channels: Iterable[Channel] = (),
        people: People | None = None,
        tenants: Mapping[str, Tenant] | None = None,
        retention: Retention | None = None,
        lifespan: Lifespan | None = None,
    ) -> None:
        self.lifespan = None if lifespan is None else checked_lifespan(lifespan)
        self._open_lifespan: OpenLifespan | None = None
        self.broker = broker
        self.agents = agents
        self.deployment = Deployment(broker.address, agents, people or People(None))
        self.tenants = None if tenants is None else _checked_tenants(tenants)
        if not isinstance(retention, Retention | None):
            raise TypeError(f"App.retention takes a Retention, not {retention!r:.80}")
        self.retention = retention or Retention()
        self.channels: dict[str, Channel] = {}
        for channel in channels:
            self._add_channel(channel)
        self._actors: list[str] = [*Stage, NOTIFY] if self.channels else [*Stage]
        self.drain_timeout = DEFAULT_DRAIN_TIMEOUT
        self.ephemeral = False
        self._serving: tuple[LoopThread, Dispatcher] | None = None
        self.at_work: AtWork | None = None
        self._beating: Scheduler | None = None
        self._retriever: Retriever | None = None
        self._indexer: Indexer | None = None
        self.set_concurrency(DEFAULT_CONCURRENCY)
        for stage in self._actors:
            queue = queue_of(stage)
            dramatiq.actor(broker=broker, actor_name=queue, queue_name=queue, max_retries=0)(self._hand_off)
        broker.add_middleware(self)

    def set_concurrency(self, concurrency: int) -> None:
        self._concurrency = concurrency
        for stage in self._actors:
            agents = [*self.agents, ANY_AGENT] if stage in (Stage.APPROVAL, NOTIFY) else list(self.agents)
            self.broker.hand_offs[queue_of(stage)] = HandOff([lane(stage, name) for name in agents], concurrency)

    def index_with(self, retriever: Retriever) -> None:
        """Declares the actor that keeps the search index."""
        self._retriever, queue = retriever, queue_of(INDEX)
        self.broker.hand_offs[queue] = HandOff([lane(INDEX, ANY_AGENT)], INDEXING_AT_ONCE)
        dramatiq.actor(broker=self.broker, actor_name=queue, queue_name=queue, max_retries=0)(self._hand_off)

    def before_worker_boot(self, broker: dramatiq.Broker, worker: Any) -> None:
        try:
            self.start(worker.consumer_whitelist)
        except Exception as error:
            # Dramatiq logs other exceptions and carries on.
            raise dramatiq.middleware.MiddlewareError(str(error)) from error

    def before_worker_shutdown(self, broker: dramatiq.Broker, worker: Any) -> None:
        if self._serving is not None:
            loop_thread, dispatcher = self._serving
            loop_thread.run(dispatcher.drain(self.drain_timeout))
            loop_thread.run(self._leave())
            loop_thread.run(self._close_lifespan())
            self._serving = self.at_work = None

    def start(self, queues: set[str] | None) -> None:
        if self._serving is None:
            stages = [stage for stage in Stage if not queues or queue_of(stage) in queues]
            for channel in self.channels.values() if Stage.APPROVAL in stages else ():
                channel.check()
            self.retention.cold_address()  # refuses a wrong setting
            client_loop().run(check_server(self.broker.address, ephemeral=self.ephemeral))
            loop_thread, scheduler = self.broker.running()
            try:
                self._serving = loop_thread, loop_thread.run(self._start(scheduler, stages))
            except Exception:
                loop_thread.run(self._close_lifespan())
                raise

    def _add_channel(self, channel: Channel) -> None:
        if not isinstance(channel, Channel):
            raise TypeError(f"App.channels takes Channel objects, not {channel!r:.80}")
        if self.channels.setdefault(channel.name, channel) is not channel:
            raise ValueError(f"App.channels has two channels named {channel.name!r}; give each a name of its own")
        channel.attach(self.deployment)

    def _hand_off(self, *deliveries: Delivery) -> None:
        if serving := self._serving:
            serving[0].loop.call_soon_threadsafe(self._deliver, serving[1], deliveries)

    def _deliver(self, dispatcher: Dispatcher, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            indexer = self._indexer if delivery.entry.lane == lane(INDEX, ANY_AGENT) else None
            (indexer or dispatcher).deliver(delivery)

    async def _start(self, scheduler: Scheduler, stages: list[Stage]) -> Dispatcher:
        services = Services(self.deployment, self.channels, self.retention, scheduler)
        await check_keys_at_start(services)
        _warn_of_withheld_tools(self.agents)
        if self.lifespan is not None:
            self._open_lifespan = OpenLifespan(self.lifespan)
            services.deps = await self._open_lifespan.deps
        await services.rules.start()
        worker = WorkerCard(
            id=scheduler.consumer,
            host=socket.gethostname(),
            pid=os.getpid(),
            stages=tuple(stages),
            agents=tuple(self.agents),
            channels=tuple(self.channels) if Stage.APPROVAL in stages else (),
            concurrency=self._concurrency,
            started=services.started,
            tool_versions={name: tuple(agent.toolbox.versions) for name, agent in self.agents.items()},
            format=FORMAT,
            secret_keys=services.vault.names,
            keeps_runs=self.retention.time_in_redis(),
            has_cold_store=self.retention.cold_address() is not None,
        )
        self._beating = scheduler

        async def publish() -> None:
            await scheduler.directory.publish({name: _card_of(agent) for name, agent in self.agents.items()})
            if self._beating is scheduler:
                await WorkerStore(scheduler.runner).beat(worker)

        if self.tenants is not None:
            await scheduler.directory.declare(self.tenants, list(self.agents))
        await publish()
        self.at_work = AtWork(services, publish)
        scheduler.repeat(publish, HEARTBEAT_EVERY)
        scheduler.repeat(scheduler.resend_lost_steps, scheduler.lease / 2)
        scheduler.repeat(lambda: services.claims.free_abandoned_keys(scheduler.partitions), scheduler.lease / 2)
        if Stage.APPROVAL in stages:
            scheduler.repeat(Relay(services).pass_on, 1)
            if self.retention.expires:
                scheduler.repeat(partial(sweep, services), SWEEP_EVERY)
            if not self.broker.address.in_memory:
                scheduler.repeat(Cooling(services).go_round, SWEEP_EVERY)
        for agent in self.agents.values() if Stage.TOOL in stages else ():
            if isinstance(agent, Gateway):
                scheduler.repeat(Offering(services, agent).keep_fresh, OFFER_EVERY)
        if any(agent.tools_vary for agent in self.agents.values()):
            scheduler.repeat(services.mcp_pool.close_idle, IDLE_SECONDS / 10)
        if self._retriever is not None:
            self._indexer = Indexer(services, self._retriever)
            await self._indexer.start()
        dispatcher = Dispatcher(services)
        scheduler.accept_hand_overs(dispatcher.deliver)
        return dispatcher

    async def _close_lifespan(self) -> None:
        held, self._open_lifespan = self._open_lifespan, None
        if held is not None:
            await held.close()

    async def _leave(self) -> None:
        scheduler, self._beating = self._beating, None
        if scheduler is not None:
            with suppress(TimeoutError, InterlockError):  # without Redis, the heartbeat lapses instead
                await asyncio.wait_for(WorkerStore(scheduler.runner).leave(scheduler.consumer), _LEAVE_TIMEOUT)


def _card_of(agent: AgentSpec) -> AgentCard:
    effects = {name: tool.effect.value for name, tool in agent.tools.items() if tool.effect}
    card = AgentCard(agent.on_busy, tuple(agent.own_tools), effects)
    if not isinstance(agent, Gateway):
        return card
    secret_tools = tuple(name for name, tool in agent.tools.items() if tool.has_secrets)
    return structs.replace(card, lapse=agent.lapse, secret_tools=secret_tools)


def _warn_of_withheld_tools(agents: Mapping[str, AgentSpec]) -> None:
    """The default policy allows only reading, and a model cannot complain of a tool that it never sees."""
    for agent in (each for each in agents.values() if each.policy is DEFAULT_POLICY):
        for tool in agent.tools.values():
            if objection := tool.objection_of(DEFAULT_POLICY):
                log.warning(
                    "the model of %s is not shown a tool: %s Give the agent a Policy.", agent.name, objection[2]
                )


def _checked_tenants(tenants: Mapping[str, Tenant]) -> dict[str, Tenant]:
    if not isinstance(tenants, Mapping) or not all(isinstance(each, Tenant) for each in tenants.values()):
        raise TypeError('App.tenants takes a dict such as {"acme": Tenant(weight=2)}')
    for name, tenant in tenants.items():
        check_name("each name in App.tenants", name)
        tenant.check_shards(name)
    return dict(tenants)
