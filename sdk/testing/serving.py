"""Serving agents from an in-memory Redis for the length of a test."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from interlock.agent import Agent
from interlock.agents.reach import with_sub_agents
from interlock.agents.spec import AgentSpec
from interlock.broker.transport.movable_time import MovableTime, movable_times
from interlock.client.blocking import Client
from interlock.embedded import memory_url, start_in_memory
from interlock.models.protocol import LLM
from interlock.schemas.asks import policy_of
from interlock.schemas.scope import Scope
from interlock.testing.clock import Clock

_Model = LLM | Callable[[Scope], Any]
_THE_REST = "*"


class InMemoryClient(Client):
    """A `Client` that also has the `clock` of its Redis."""

    def __init__(self, redis_url: str, clock: Clock) -> None:
        super().__init__(redis_url)
        self.clock = clock


@contextmanager
def in_memory(
    *agents: Agent, llm: _Model | Mapping[str, _Model] | None = None, deps: Any = None
) -> Iterator[InMemoryClient]:
    """Serves agents and their sub-agents from an empty in-memory Redis, even those of an `App`, and gives a client.

    Meanwhile their `run` and `resume` go there, and `llm` replaces the model of each. It may be a dict by agent's
    name, in which `"*"` stands for the rest. Their app's `people` and `policies` count, and its `lifespan` unless
    `deps` is given. Its channels, tenant limits and retention do not.
    """
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise TypeError("give one or more agents; for those of an app, pass *app.agents.values()")
    served = with_sub_agents(agents)
    models = _models_for(served, llm)
    deployment = next((agent.app.deployment for agent in agents if agent.app), None)
    policies = {name: each for name, each in deployment.agents.items() if policy_of(name)} if deployment else {}
    lifespan = next((agent.app.lifespan for agent in agents if agent.app), None) if deps is None else nullcontext(deps)
    url = memory_url()
    time = movable_times[url] = MovableTime()
    with ExitStack() as stack:
        for name, model in models.items():
            _replace(stack, served[name], llm=model)
        worker, stages = start_in_memory(url, served | policies, deployment.people if deployment else None, lifespan)
        client = stack.enter_context(InMemoryClient(url, Clock(time, stages)))
        for agent in served.values():
            if isinstance(agent, Agent):
                _replace(stack, agent, app=None, _embedded=client)
        stack.callback(worker.stop)  # first, so that no step meets an agent's own model
        yield client


def _models_for(agents: Mapping[str, AgentSpec], llm: object) -> dict[str, Any]:
    given = llm if isinstance(llm, Mapping) else {} if llm is None else {_THE_REST: llm}
    for name, model in given.items():
        if name != _THE_REST and name not in agents:
            raise ValueError(f"llm= names {name!r:.80}; it takes {_THE_REST!r} or an agent's name: {', '.join(agents)}")
        if isinstance(model, type) or not (isinstance(model, LLM) or callable(model)):
            raise TypeError(f"llm= takes a model, such as ScriptedLLM([...]), or a dict of them, not {model!r:.80}")
    return {name: model for name in agents if (model := given.get(name, given.get(_THE_REST))) is not None}


def _replace(stack: ExitStack, agent: AgentSpec, **attributes: object) -> None:
    for name, value in attributes.items():
        stack.callback(setattr, agent, name, getattr(agent, name))
        setattr(agent, name, value)
