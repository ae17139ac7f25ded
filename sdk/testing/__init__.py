"""Helpers for testing agents without a provider or a Redis.

pytest loads this as a plugin, perhaps after an app has imported it. PYTEST_DONT_REWRITE spares users a warning then.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from interlock.agent import Agent
from interlock.agents.spec import with_sub_agents
from interlock.client.blocking import Client
from interlock.embedded import start_in_memory
from interlock.models.protocol import LLM
from interlock.schemas.errors import ModelError
from interlock.schemas.ids import new_token
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec


class ScriptedLLM:
    """Gives reply k when the conversation holds k assistant messages. It has no state, so any process will do."""

    costs_nothing = True  # so an agent with `max_cost` can be tested with replies that have no usage

    def __init__(self, replies: Iterable[str | LLMResponse]) -> None:
        if isinstance(replies, str):
            raise TypeError("ScriptedLLM takes a list of replies")
        self.replies = [LLMResponse(content=reply) if isinstance(reply, str) else reply for reply in replies]

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()) -> LLMResponse:
        turn = sum(message.role == "assistant" for message in messages)
        if turn >= len(self.replies):
            raise ModelError(f"the script has {len(self.replies)} replies, and reply {turn + 1} was asked for")
        return self.replies[turn]

    @staticmethod
    def tool_call(name: str, arguments: dict[str, Any], call_id: str | None = None) -> LLMResponse:
        """A reply that calls one tool."""
        return LLMResponse(tool_calls=[ToolCall(call_id or f"call_{new_token()}", name, arguments)])


@contextmanager
def in_memory(*agents: Agent, llm: LLM | None = None) -> Iterator[Client]:
    """Serves agents from an empty in-memory Redis, even those of an `App`, and gives a client for it.

    Meanwhile their `run` and `resume` go there, and `llm` replaces their model, though not their sub-agents'.
    Their app's `people` count. Its channels, tenant limits and retention do not.
    """
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise TypeError("give one or more agents; for those of an app, pass *app.agents.values()")
    people = next((agent.app.deployment.people for agent in agents if agent.app), None)
    before = [(agent, agent.app, agent._embedded, agent.llm) for agent in agents]
    worker, client = start_in_memory(with_sub_agents(agents), people)
    try:
        for agent in agents:
            agent.app, agent._embedded, agent.llm = None, client, llm or agent.llm
        yield client
    finally:
        worker.stop()
        client.close()
        for agent, app, embedded, own_llm in before:
            agent.app, agent._embedded, agent.llm = app, embedded, own_llm


# Workers import this module for `ScriptedLLM`, and should neither need pytest nor load it.
if sys.modules.get("pytest"):
    import pytest

    @pytest.fixture
    def serve_in_memory() -> Iterator[Callable[..., Client]]:
        """`client = serve_in_memory(agent, llm=...)` is `in_memory` until the test ends."""
        with ExitStack() as stack:
            yield lambda *agents, llm=None: stack.enter_context(in_memory(*agents, llm=llm))
