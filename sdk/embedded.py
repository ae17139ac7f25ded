"""The actors in the caller's own process, on fakeredis, for an agent that is in no app."""

import threading
import weakref
from collections.abc import Mapping

from interlock.actors.worker.process import Worker
from interlock.actors.worker.stages import Stages
from interlock.agents.people import People
from interlock.agents.spec import AgentSpec, with_sub_agents
from interlock.broker.queue.streams_broker import StreamsBroker
from interlock.client.blocking import Client
from interlock.schemas.ids import new_token

# No other worker can take over here, and a process that is paused in a debugger should not lose its own steps.
_LEASE = 3600.0


def start_in_memory(agents: Mapping[str, AgentSpec], people: People | None = None) -> tuple[Worker, Client]:
    """A running worker on a new in-memory Redis, and a client for it."""
    url = f"memory://{new_token()}"
    worker = Worker(Stages(StreamsBroker(url), agents, people=people), lease=_LEASE, drain_timeout=0)
    worker.start()
    return worker, Client(url)


def serve_embedded(agent: AgentSpec) -> Client:
    """The runs last as long as the agent does."""
    # The worker's threads must not keep the agent alive, or nothing would ever stop them.
    worker, client = start_in_memory(with_sub_agents([agent]) | {agent.name: weakref.proxy(agent)})

    def stop() -> None:
        worker.stop()
        client.close()

    # The collector may run on the very loop that has to stop.
    weakref.finalize(agent, lambda: threading.Thread(target=stop, daemon=True).start()).atexit = False
    return client
