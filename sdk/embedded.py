"""The actors in the caller's own process, on fakeredis, for an agent that is in no app."""

import threading
import weakref
from collections.abc import Mapping

from interlock.actors.worker.lifespan import Lifespan
from interlock.actors.worker.process import Worker
from interlock.actors.worker.stages import Stages
from interlock.agents.people import People
from interlock.agents.reach import with_sub_agents
from interlock.agents.spec import AgentSpec
from interlock.broker.queue.streams_broker import StreamsBroker
from interlock.client.blocking import Client
from interlock.schemas.ids import new_token

# No other worker can take over here, so no lease should lapse: not in a debugger, nor when a test's clock jumps.
_LEASE = 1000 * 365 * 86400.0


def memory_url() -> str:
    return f"memory://{new_token()}"


def start_in_memory(
    url: str, agents: Mapping[str, AgentSpec], people: People | None = None, lifespan: Lifespan | None = None
) -> tuple[Worker, Stages]:
    """A running worker, and its actors."""
    stages = Stages(StreamsBroker(url), agents, people=people, lifespan=lifespan)
    worker = Worker(stages, lease=_LEASE, drain_timeout=0)
    worker.start()
    return worker, stages


def serve_embedded(agent: AgentSpec) -> Client:
    """The runs last as long as the agent does."""
    url = memory_url()
    # The worker's threads must not keep the agent alive, or nothing would ever stop them.
    worker, _ = start_in_memory(url, with_sub_agents([agent]) | {agent.name: weakref.proxy(agent)})
    client = Client(url)

    def stop() -> None:
        worker.stop()
        client.close()

    # The collector may run on the very loop that has to stop.
    weakref.finalize(agent, lambda: threading.Thread(target=stop, daemon=True).start()).atexit = False
    return client
