"""What the steps of one worker share."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any

from interlock.actors.transcripts import Transcripts
from interlock.actors.transitions.change import Setup
from interlock.agents.spec import AgentSpec
from interlock.broker.inbox import Inbox
from interlock.broker.intake import Intake
from interlock.broker.runs import RunStore
from interlock.broker.session_store import SessionStore
from interlock.schemas.journal import Chain
from interlock.schemas.vault import Vault


class Services:
    def __init__(self, agents: Mapping[str, AgentSpec], intake: Intake) -> None:
        self.agents = agents
        self.intake = intake
        self.runs = RunStore(intake.link)
        self.inbox = Inbox(intake.link)
        self.sessions = SessionStore(intake.link)
        self.transcripts = Transcripts(self.runs, self.sessions)
        self.vault = Vault.for_url(intake.link.address.url)
        self.plain_setup = Setup(Chain.from_environment())
        self.setups = {name: self._setup_of(agent) for name, agent in agents.items()}
        self.tasks: set[asyncio.Task[Any]] = set()

    def _setup_of(self, agent: AgentSpec) -> Setup:
        return self.plain_setup._replace(
            sensitive=agent.takes_secrets,
            consults=bool(agent.confirm or agent.hitl_hook or "on_interrupt" in agent.hooks),
            before=agent.interrupt_before,
            after=agent.interrupt_after,
        )

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Starts a task that a stopping worker waits for."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
