"""The model actor: one model call, and what comes of its reply."""

import asyncio
import random
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from interlock.actors.gates.cancel_callbacks import halt_if_cancelled
from interlock.actors.gates.discovery import learn_tools
from interlock.actors.gates.examination import offered_tools
from interlock.actors.gates.planning import Plan
from interlock.actors.gates.replies import checked_reply, setting_of
from interlock.actors.model.context import Question, make_room, next_question, take_summary
from interlock.actors.model.streaming import Broadcast, may_stream
from interlock.actors.runtime.committer import Handled, Overtaken, PutOff
from interlock.actors.runtime.ended_runs import RunEnded
from interlock.actors.runtime.hooks import Halt, log_failure, tell
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import budget, turns
from interlock.actors.transitions.ending import Ending, failure
from interlock.actors.transitions.flow import finish_step
from interlock.actors.transitions.turns import Draft
from interlock.agents.callbacks import call_user, describe_error, masked
from interlock.agents.guardrail import screen
from interlock.agents.tracing import UNTRACED, tracing
from interlock.models.limited import Limited
from interlock.models.meter import Meter
from interlock.models.protocol import LLM, takes_output_schema
from interlock.schemas.errors import (
    ContextExceededError,
    ErrorCode,
    InterlockError,
    ModelError,
    RefusalError,
    ToolServerError,
)
from interlock.schemas.limits import MAX_BUSY_SECONDS, MAX_MODEL_ATTEMPTS, MAX_RETRY_AFTER, MODEL_TIMEOUT
from interlock.schemas.messages import LLMResponse, Message, Usage, tools_answered_in
from interlock.schemas.run import Limits
from interlock.schemas.steps import addressed
from interlock.schemas.summaries import REFUSED
from interlock.schemas.text import storable

_LONGEST_BACKOFF = 30.0
_LONGEST_BUSY_WAIT = 60.0
_HOLD_MS = 500


async def call_model(job: Job) -> Handled:
    # The last turn was closed under the breakpoints of the agent that has handed off.
    owes_a_pause = job.run.handed_to and "model" in job.setup.before and "model" not in job.run.passed
    if owes_a_pause or job.setup.modelless:  # the latter is an ask of format 1
        await job.advance(finish_step)
        return None
    try:
        llm = await job.agent.llm_for(job.run.scope)
    except Exception as error:
        raise Halt(failure(ErrorCode.MODEL_ERROR, describe_error(error))) from error
    if not isinstance(llm, Limited):
        await _call(job, llm)
        return None
    permits, tenant, scheduler = job.services.permits(llm), job.run.scope.tenant, job.services.scheduler
    room = 1 - job.services.waiting_for_permits / scheduler.prefetchers[job.delivery.entry.lane].capacity
    if permits.has_room_for(tenant, room):
        async with permits.hold(tenant, job.run.id):
            # The run may have been cancelled while it waited, or its tenant paused.
            _, held = await asyncio.gather(job.committer.reload(), scheduler.lanes.is_held(job.delivery))
            if not job.current:
                return None
            if not held:
                await _call(job, llm.llm)
                return None
    return PutOff(_HOLD_MS, addressed(job.step, job.run).rank or 0)


async def _call(job: Job, llm: LLM) -> None:
    await halt_if_cancelled(job)
    limits = job.limits
    if ending := budget.before_model(job.run, limits, job.now, job.agent.max_turns):
        raise Halt(ending)
    try:
        await learn_tools(job)
    except ToolServerError as error:
        await _retry_or_fail(job, error, limits)
        return
    question = await next_question(job, llm, await offered_tools(job))
    if job.agent.tools:
        rules = await job.services.rules.governing(job.run)  # now, or the reply would be paid for and then put off
        if rules.sets or not job.run.turns:  # the head knows only of the calls that it has seen start
            job.read = tools_answered_in(question.messages)
    if not question.summarises:
        await tell(job.agent, "before_model", question.messages)
    meter = Meter(question.messages, question.tools, llm)
    messages = await job.services.files.loaded(job.run, question.messages)
    try:
        with spans.chat(llm) if (spans := tracing()) else UNTRACED as span:
            reply, refused = checked_reply(await _ask(job, llm, question, messages, meter))
            if span and reply.usage:
                span.used(reply.usage)
    except (RunEnded, TimeoutError):
        await job.commit(lambda change: turns.count_unused_call(change, meter.read(), estimated=True))
        if job.current:
            await _retry_or_fail(job, ModelError("the model did not answer in time", retryable=True), limits)
        return
    except InterlockError as error:
        if meter.received:  # a request that was turned away costs nothing, but a reply that broke off does
            await job.commit(lambda change: turns.count_unused_call(change, meter.read(), estimated=True))
        if isinstance(error, ContextExceededError):
            await make_room(job, question, error)
        elif isinstance(error, RefusalError) and question.summarises:
            await take_summary(job, question, None)
        elif isinstance(error, RefusalError):
            raise Halt(await _refusal(job, error)) from error
        else:
            await _retry_or_fail(job, error, limits)
        return
    try:
        await _take_or_discard(job, meter, question, reply, refused)
    except Overtaken:
        if job.run.ended:
            await job.commit(lambda change: turns.count_unused_call(change, reply.usage, estimated=False))
        raise


async def _take_or_discard(
    job: Job, meter: Meter, question: Question, reply: LLMResponse, refused: dict[int, str]
) -> None:
    try:
        if ending := _unenforceable(job, meter, reply.usage):
            raise Halt(ending)
        await (take_summary(job, question, reply) if question.summarises else _take_reply(job, reply, refused))
    except Halt as halt:
        await job.end(halt.ending, lambda change: turns.discard_reply(change, reply.usage))


async def _ask(job: Job, llm: LLM, question: Question, messages: Sequence[Message], meter: Meter) -> object:
    """`messages` are the question's, with their files loaded."""
    left, broadcast = budget.seconds_left(job.run, job.limits, job.now), None
    async with job.services.ended_runs.timeout(job.run.id, MODEL_TIMEOUT if left is None else min(left, MODEL_TIMEOUT)):
        try:
            with meter:
                try:
                    if (stream := getattr(llm, "stream", None)) and may_stream(job) and not question.summarises:
                        broadcast = Broadcast(job)
                        meter.reply = await broadcast.collect(stream(messages, **_given(job, llm, question)))
                    else:
                        meter.reply = await call_user(llm.chat, messages, **_given(job, llm, question))
                finally:
                    meter.received = meter.received or (broadcast.size if broadcast else 0)
        except InterlockError:
            raise
        except TimeoutError as error:
            raise ModelError("the model did not answer in time", retryable=True) from error
        except Exception as error:
            log_failure("the model's adapter raised", error, messages=False)
            raise ModelError(describe_error(error)) from error
    return meter.reply


def _given(job: Job, llm: LLM, question: Question) -> dict[str, Any]:
    if job.agent.typed_output and not question.summarises and takes_output_schema(type(llm)):
        return {"tools": question.tools, "output_schema": job.agent.typed_output.schema}
    return {"tools": question.tools}


async def _refusal(job: Job, error: RefusalError) -> Ending:
    words = job.scrub(storable(error.explanation))
    said = await screen(job.agent.output_guardrails, words, setting_of(job, remark=True)) if words else None
    reason = f"{error}: {said.text}" if said and not said.tripped else str(error)
    return failure(error.code, masked(reason)[:2000])._replace(stop_reason=REFUSED)


async def _retry_or_fail(job: Job, error: InterlockError, limits: Limits) -> None:
    """The wait before another try is a timer, so it holds no worker."""
    reason, failures = masked(str(error))[:2000], job.run.model_failures + 1
    if not isinstance(error, ModelError | ToolServerError) or not error.retryable:
        raise Halt(failure(error.code, reason))
    busy, asked_for = (error.busy, error.retry_after) if isinstance(error, ModelError) else (False, None)
    if busy:
        # The longer it lasts, the less often each run asks, and never all at the same moment.
        waited = (job.now - (job.run.busy_since or job.now)) / 1000
        delay = max(asked_for or 1, min(_LONGEST_BUSY_WAIT, waited / 10)) * random.uniform(1, 1.25)
        if waited + (asked_for or 0) > MAX_BUSY_SECONDS:
            raise Halt(failure(error.code, f"{reason} (the provider is busy for over {MAX_BUSY_SECONDS:g} seconds)"))
    elif failures >= MAX_MODEL_ATTEMPTS:
        raise Halt(failure(error.code, f"{reason} (tried {failures} times)"))
    else:
        delay = asked_for or min(_LONGEST_BACKOFF, 2 ** (failures - 1)) * random.uniform(0.5, 1)
        if not 0 < delay <= MAX_RETRY_AFTER:
            raise Halt(failure(error.code, f"{reason} (the provider asks for a wait of {delay:g} seconds)"))
    left = budget.seconds_left(job.run, limits, job.now)
    if left is not None and delay >= left:
        raise Halt(budget.stopped("deadline_seconds", limits.deadline_seconds))
    await job.advance(lambda change: turns.retry_model(change, reason, delay, busy=busy))


def _unenforceable(job: Job, meter: Meter, usage: Usage | None) -> Ending | None:
    limits, llm = job.limits, meter.llm
    if limits.max_tokens is not None and usage is None:
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, "max_tokens is set, but the model reports no usage")
    if limits.max_cost is not None and usage is None and not getattr(llm, "costs_nothing", False):
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, "max_cost is set, but the model reports no usage")
    if limits.max_cost is not None and usage is not None and usage.cost is None:
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, "max_cost is set, but the model's price is not known")
    if reason := meter.escapes_budget():
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, reason)
    return None


async def _take_reply(job: Job, reply: LLMResponse, refused: dict[int, str]) -> None:
    plan = Plan(job, reply, refused)
    if "after_model" in job.agent.hooks:
        shown = structs.replace(reply, content=plan.text, tool_calls=plan.masked_calls, opaque=plan.opaque)
        await tell(job.agent, "after_model", shown)
    draft, usage = Draft(plan.text, plan.opaque, reply.truncated), reply.usage
    if reply.tool_calls:
        open_turn = await plan.examine()
        await job.advance(lambda change: open_turn(change, turns.count_model_call(change, usage)))
    elif job.agent.output_guardrails:
        await job.advance(lambda change: turns.hold_answer(change, draft, usage))
    else:
        if turns.completes(draft, job.setup):
            await tell(job.agent, "on_run_end", draft.text, scope=job.run.scope)
        await job.advance(lambda change: turns.accept_answer(change, draft, turns.count_model_call(change, usage)))
