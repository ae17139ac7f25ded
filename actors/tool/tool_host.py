"""The worker's side of a tool's `Context`: records steps and questions, and replays them on re-entry."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from interlock.actors.runtime.committer import Overtaken
from interlock.actors.runtime.hooks import log_failure
from interlock.actors.runtime.job import Job
from interlock.actors.tool.failover import secure_start
from interlock.actors.transitions import running_call
from interlock.agents.callbacks import Unwind, describe_error
from interlock.agents.policies import ApprovalPolicy
from interlock.agents.tools.context import Response
from interlock.agents.tools.host_rules import HostRules, result_of_step, step_failed, timed_out
from interlock.agents.tools.tool import Tool
from interlock.agents.values.secrets import has_secrets
from interlock.agents.values.typed import to_json
from interlock.schemas import errors
from interlock.schemas.codec import digest
from interlock.schemas.errors import HumanInputTimeoutError, OutcomeUnknownError
from interlock.schemas.journal import Kind
from interlock.schemas.requests import Question, Request, RequestKind, Settled
from interlock.schemas.run import REPLAY_SECRET
from interlock.schemas.terms import Terms
from interlock.schemas.text import storable


class AwaitingAnswer(Unwind):
    """Leaves a tool's body to wait for a person."""

    def __bool__(self) -> bool:
        """`gather(return_exceptions=True)` hands the pause over as a value, where it must not pass for a yes."""
        raise AwaitingAnswer


class ToolHost:
    def __init__(self, job: Job, index: int, attempt: str, tool: Tool, terms: Terms) -> None:
        self.question: Request | None = None
        self.cancelled = False
        self.loop = asyncio.get_running_loop()
        self._fatal_timeouts: list[HumanInputTimeoutError] = []
        self._job = job
        self._index = index
        self._attempt = attempt
        self._tool = tool
        self._rules = HostRules(tool, terms, job.scrub)
        self.steps: dict[str, dict[str, Any]] = {}
        self._responses: dict[str, Response] = {}
        self._running: list[asyncio.Task[Any]] = []

    @property
    def in_a_step(self) -> bool:
        return not all(task.done() for task in self._running)

    async def recall(self) -> None:
        """Reads what earlier entries of this call recorded."""
        run, keys = self._job.run, {}
        async for record in self._job.services.runs.journal(run.id, after=run.turn_seq):
            facts, payload = record.facts, record.payload or {}
            if record.kind is Kind.STEP_FINISHED and facts["call"] == self._index:
                self.steps[facts["step"]] = payload
            elif record.kind is Kind.REQUEST_OPENED and facts.get("call") == self._index and "question" in payload:
                keys[facts["request"]] = payload["question"]["key"]
            elif record.kind is Kind.REQUEST_SETTLED and facts["request"] in keys:
                value = self._unmasked(REPLAY_SECRET + facts["request"], payload.get("value"))
                self._responses[keys[facts["request"]]] = Response(
                    Settled(facts["outcome"]), value, payload.get("note", "")
                )

    async def settle_steps(self) -> None:
        """A step beside a question may still be running, and must be recorded before the call lets go."""
        if self._running:
            await asyncio.gather(*self._running, return_exceptions=True)

    def fatal_timeout(self, error: BaseException) -> BaseException | None:
        """The timeout that fails the run, if the tool let one out, alone or from a task group."""
        if isinstance(error, BaseExceptionGroup):
            return next(filter(None, map(self.fatal_timeout, error.exceptions)), None)
        return error if error in self._fatal_timeouts else None

    async def progress(self, text: str) -> None:
        # What leads up to the latest answer has been shown already.
        if self._responses and next(reversed(self._responses)) not in self._rules.keys_so_far():
            return
        text = self._rules.shown_progress(text)
        self._job.committer.share()
        await self._job.commit(
            lambda change: running_call.progress(change, self._index, self._attempt, text), fenced=False
        )

    async def step(self, name: str, fn: Callable[[], Any]) -> Any:
        key = self._rules.admit_step(self.loop, name)
        if key not in self.steps:
            if self.question is not None:
                raise AwaitingAnswer
            self._job.committer.share()
            running = asyncio.create_task(self._run_step(key, self._job.scrub(storable(name)), fn))
            self._running.append(running)
            await asyncio.wait([running])  # it goes on if this task is cancelled
            if running.cancelled():
                raise OutcomeUnknownError(f"its step {name!r} was cancelled")
            running.result()
        recorded = self._unmasked(self._step_secret(key), self.steps[key])
        if "error" in recorded:
            raise step_failed(name, recorded["error"])
        return to_json(recorded["value"])

    async def ask(
        self, prompt: str, question: Question, approval: ApprovalPolicy | None, timeout: float | None
    ) -> Response:
        admitted = self._rules.admit_question(self.loop, prompt, question, approval, timeout)
        key, terms, prompt, _ = admitted
        if has_secrets(question.schema) and not self._job.services.vault.keyed:
            raise errors.ConfigurationError(
                "asking for a secret needs INTERLOCK_SECRET_KEY, the same on workers and clients"
            )
        response = self._responses.get(key)
        if response is None:
            self.question = self.question or Request(
                kind=RequestKind.QUESTION,
                prompt=prompt,
                question=admitted.as_put(),
                governed=approval is not None and (terms.approvers is not None or terms.quorum > 1),
                digest=digest(self._job.run.id, key),
                terms=terms,
            )
            raise AwaitingAnswer
        if response.outcome is Settled.EXPIRED:
            error = timed_out(prompt)
            if terms.on_timeout == "fail":
                self._fatal_timeouts.append(error)
            raise error
        return response

    async def _run_step(self, key: str, name: str, fn: Callable[[], Any]) -> None:
        job, index, attempt, since = self._job, self._index, self._attempt, time.monotonic()
        if not await job.commit(lambda change: running_call.open_step(change, index, attempt, key), fenced=False):
            raise Overtaken
        await secure_start(job, index, attempt, since, key)
        try:
            outcome = {"value": await result_of_step(fn)}
        except OutcomeUnknownError:
            raise
        except Exception as error:
            # Recorded too: a tool that catches the error and then asks must not run the step again.
            unscreened = bool(job.agent.tool_result_guardrails)
            log_failure(f"a step of {self._tool.name} raised", error, messages=not unscreened)
            outcome = {"error": describe_error(error)}
        # What holds a credential, or has not been through the result guardrails, stays out of the journal.
        shown = {} if job.agent.tool_result_guardrails else {k: job.scrub(v) for k, v in outcome.items()}
        kept = {} if shown == outcome else {self._step_secret(key): job.services.vault.keep(outcome)}
        payload = {"name": name[:200]} | shown
        await job.commit(
            lambda change: running_call.record_step(change, index, attempt, key, payload, kept), fenced=False
        )
        self.steps[key] = payload

    def _step_secret(self, key: str) -> str:
        return f"{REPLAY_SECRET}{self._job.run.turn_seq} {self._index} {key}"

    def _unmasked(self, name: str, value: Any) -> Any:
        sealed = self._job.run.secrets.get(name)
        return value if sealed is None else self._job.services.vault.open(sealed)
