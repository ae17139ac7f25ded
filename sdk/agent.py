"""An agent that can be run from the code that declares it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Protocol

from msgspec import structs

from interlock import resuming
from interlock.agents.channel import Deployment
from interlock.agents.reach import with_sub_agents
from interlock.agents.spec import AgentSpec
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import Client
from interlock.schemas.decisions import Receipt, as_decision
from interlock.schemas.errors import SchemaError
from interlock.schemas.events import Event
from interlock.schemas.files import File
from interlock.schemas.results import RunResult
from interlock.schemas.scope import Scope

_starting = threading.Lock()


class Home(Protocol):
    """The `App` that an agent is in."""

    client: Client
    deployment: Deployment
    lifespan: Callable[[], Any] | None


class Agent(AgentSpec):
    """A model, its tools and its rules. In an `App` it runs on that app's workers; outside one, in this process."""

    app: Home | None = None
    _embedded: Client | None = None

    @property
    def client(self) -> Client:
        """A client for wherever this agent's runs are kept."""
        if self.app is not None:
            return self.app.client
        from interlock.embedded import serve_embedded

        with _starting:
            self._embedded = self._embedded or serve_embedded(self)
            return self._embedded

    def run(self, input: str, *, files: Sequence[File] = (), scope: Scope | None = None) -> RunResult:
        """Returns once the run ends or waits for a person. Raises the run's error."""
        return self._typed(client_loop().run(self._run(self.client.aio, input, files, scope)))

    async def arun(self, input: str, *, files: Sequence[File] = (), scope: Scope | None = None) -> RunResult:
        """`run`, for async code."""
        return self._typed(
            await asyncio.wrap_future(client_loop().start(self._run(self.client.aio, input, files, scope)))
        )

    def resume(self, decision: object = None, *, scope: Scope | None = None, by: str | None = None) -> RunResult:
        """Decides the requests that `scope` was issued for, then waits as `run` does. `None` decides nothing.

        `decision` is a bool, a decision object, or a dict of those by call id or request id.
        """
        return self._typed(client_loop().run(self._resume(self.client.aio, decision, scope, by)))

    async def aresume(self, decision: object = None, *, scope: Scope | None = None, by: str | None = None) -> RunResult:
        """`resume`, for async code."""
        return self._typed(
            await asyncio.wrap_future(client_loop().start(self._resume(self.client.aio, decision, scope, by)))
        )

    def stream(self, input: str, *, files: Sequence[File] = (), scope: Scope | None = None) -> Iterator[Event]:
        """Yields the run's events until it ends, waiting through pauses. After the last, raises the run's error."""
        client = self.client
        for event in client.stream(self.name, input, files=files, scope=scope or self.scope):
            yield event
        client.get(event.run_id).raise_for_error()

    async def astream(
        self, input: str, *, files: Sequence[File] = (), scope: Scope | None = None
    ) -> AsyncIterator[Event]:
        """`stream`, for async code."""
        client, loop_thread = self.client.aio, client_loop()

        def respond(request_id: str, decision: object, *, by: str) -> asyncio.Future[Receipt]:
            return asyncio.wrap_future(loop_thread.start(client.decide(request_id, as_decision(decision), by=by)))

        async for event in loop_thread.aiterate(
            client.stream(self.name, input, files=files, scope=scope or self.scope)
        ):
            yield event.answer_through(respond)
        (await asyncio.wrap_future(loop_thread.start(client.get(event.run_id)))).raise_for_error()

    async def _run(self, client: AsyncClient, input: str, files: Sequence[File], scope: Scope | None) -> RunResult:
        return await self._outcome(
            client, await client.submit(self.name, input, files=files, scope=scope or self.scope)
        )

    async def _resume(self, client: AsyncClient, decision: object, scope: Scope | None, by: str | None) -> RunResult:
        decisions = resuming.parse_decisions(decision)
        pause = await resuming.find_pause(client, self.name, scope or self.scope)
        await resuming.send_decisions(client, pause, decisions, "operator" if by is None else by)
        return await self._outcome(client, pause.run_id)

    async def _outcome(self, client: AsyncClient, run_id: str) -> RunResult:
        result = await client.wait(run_id)
        result.raise_for_error()
        return result

    def _typed(self, result: RunResult) -> RunResult:
        """In the caller's thread, since a type's validators are the user's code."""
        speaker: AgentSpec | None = self
        if result.speaker:
            speaker = (self.app.deployment.agents if self.app else with_sub_agents([self])).get(result.speaker)
        if speaker is None or speaker.typed_output is None or result.final_output is None:
            return result
        try:
            return structs.replace(result, final_output=speaker.typed_output.read(result.final_output))
        except ValueError as error:  # the worker may have other code
            raise SchemaError(f"the answer does not fit output_type: {error}").of_run(result.run_id) from error

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"
