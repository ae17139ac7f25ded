"""One start of one call: its body, its timeout, and the commit of whatever came of it."""

import asyncio
import inspect
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import structs

from interlock.actors.runtime.committer import Overtaken
from interlock.actors.runtime.hooks import log_failure
from interlock.actors.runtime.job import Job
from interlock.actors.tool import middleware
from interlock.actors.tool.tool_host import ToolHost
from interlock.actors.tool.tool_results import Report, UnkeptResult
from interlock.actors.transitions import calls, running_call
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import failure, let_go
from interlock.actors.transitions.results import Result
from interlock.agents.callbacks import describe_error, masked
from interlock.agents.tools.context import Context
from interlock.agents.tools.signature import Bound
from interlock.agents.tools.tool import Tool
from interlock.agents.tracing import UNTRACED, tracing
from interlock.agents.values.secrets import find_secrets
from interlock.schemas.codec import as_json
from interlock.schemas.errors import ErrorCode, HumanInputError, OutcomeUnknownError
from interlock.schemas.limits import TOOL_TIMEOUT
from interlock.schemas.requests import Request
from interlock.schemas.text import abridged

# How long a call that is in doubt may go on, in case it can still say what happened.
_LATE_RESULT_SECONDS = 3600

# A result, a question for a person, or the reason why there is neither.
Outcome = Report | Request | str
_SLICES = 8


class Attempt:
    def __init__(self, job: Job, index: int, token: str, tool: Tool, bound: Bound) -> None:
        run = job.run
        call = self._call = run.calls[index]
        assert call.started is not None
        self._job = job
        self._index = index
        self._token = token
        self._bound = bound
        self._shown = call.started.arguments
        self._tool = tool
        if self._tool.has_secrets:  # the run has not met those that came from a default
            job.secrets.meet(find_secrets(self._tool.parameters, bound.arguments).values())
        job.secrets.known()  # opened now, because a run that ends forgets them, and a result may come later still
        self._host = ToolHost(job, index, token, self._tool, call.started.own_terms or call.started.terms)
        self._context = Context(
            self._host,
            run_id=run.id,
            scope=run.scope,
            metadata=as_json(run.metadata) if run.metadata else {},
            idempotency_key=run.idempotency_key(index),
            approved_by=call.approval.by if call.approval else (),
            deps=job.services.deps,
        )

    async def see_through(self) -> None:
        if self._call.replays:
            await self._host.recall()
        body = self._job.services.spawn(self._body())
        body.set_name(f"tool {self._tool.name}")
        await asyncio.sleep(0)  # a quick body is over by then, and needs no timer
        if not body.done():
            ended_runs, run_id = self._job.services.ended_runs, self._job.run.id
            tell = partial(self._run_has_ended, body)
            ended_runs.watch(run_id, tell)
            body.add_done_callback(lambda _: ended_runs.unwatch(run_id, tell))
            await wait_patiently([body], self._tool.timeout)
        if body.done():
            await self._conclude("it cancelled itself" if body.cancelled() else body.result())
            return
        self._job.committer.share()
        if self._tool.repeatable:
            body.cancel()
        else:
            self._job.services.spawn(self._conclude_late(body))
        await self._conclude(f"it gave no result within {self._tool.timeout:g} seconds")

    def _run_has_ended(self, body: asyncio.Task[Outcome]) -> None:
        self._host.cancelled = True
        # A thread cannot be stopped, and its call must keep its exclusive key for as long as it is at work.
        if self._tool.repeatable and inspect.iscoroutinefunction(self._tool.fn) and not self._host.in_a_step:
            body.cancel()

    async def _body(self) -> Outcome:
        host, ending = self._host, None
        try:
            with spans.tool(self._call, self._shown) if (spans := tracing()) else UNTRACED as span:
                response = await middleware.invoke(self._job, self._call, self._tool, self._bound, self._context)
                if span and response.status == "error":
                    span.failed(ErrorCode.TOOL_ERROR.value)
            result = Result(response.text, response.status, response.data, files=tuple(response.files))
        except asyncio.CancelledError:
            raise
        except OutcomeUnknownError as error:
            return abridged(masked(str(error)), 500) or "it could not tell what happened"
        except UnkeptResult as error:
            result = Result(str(error), "error", code=error.code)
        except BaseException as error:
            if BaseExceptionGroup("", [error]).subgroup(Overtaken):  # alone or from a task group
                return "it was stopped before one of its steps"
            if not isinstance(error, HumanInputError) and host.question is None:
                unscreened = bool(self._job.agent.tool_result_guardrails)
                log_failure(f"the tool {self._tool.name} raised", error, messages=not unscreened)
            result = Result(f"The tool raised {describe_error(error)}", "error", code=ErrorCode.TOOL_ERROR)
            if timeout := host.fatal_timeout(error):
                ending = failure(ErrorCode.HUMAN_INPUT_TIMEOUT, str(timeout))
        await host.settle_steps()
        # Even a tool that caught the pause has asked, and what it made of having no answer does not count.
        if host.question is not None and ending is None:
            return host.question
        result = result._replace(text=self._job.scrub(result.text), data=self._job.scrub(result.data))
        if result.files:
            masked_names = (structs.replace(file, name=self._job.scrub(file.name)) for file in result.files)
            result = result._replace(files=tuple(masked_names))
        return Report(self._index, self._token, self._tool.name, result, ending)

    async def _conclude(self, outcome: Outcome) -> None:
        job, index, token = self._job, self._index, self._token
        if isinstance(outcome, Report):
            await outcome.review(job, self._shown)
            await job.foretell(outcome.ending)

        def transition(change: Change) -> None:
            if isinstance(outcome, Report):
                outcome.apply(change)
            elif isinstance(outcome, Request):
                running_call.ask(change, index, token, outcome)
            elif calls.held_by(change.run, index, token):
                calls.interrupt(change, index, outcome)
            let_go(change, index, token)
            if job.step.awaited_by(change.run):
                calls.finish_step_if_idle(change)

        # The attempt's token is the fence here. A worker that lost its lease still knows best what its call did.
        await job.commit(transition, fenced=False)

    async def _conclude_late(self, body: asyncio.Task[Outcome]) -> None:
        with suppress(TimeoutError, Overtaken):
            await self._conclude(await asyncio.wait_for(body, _LATE_RESULT_SECONDS))


async def wait_patiently(futures: Collection[asyncio.Future[Any]], timeout: float | None) -> None:
    """Waits for the first of `futures`. A stall, however long, costs only the slice of the timeout that it falls in."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    for _ in range(_SLICES):
        done, _ = await asyncio.wait(futures, timeout=timeout and timeout / _SLICES, return_when="FIRST_COMPLETED")
        if done or loop.time() - began > (timeout or 0) + TOOL_TIMEOUT:
            return
