"""The model actor: one model call, and the first pass of its calls through the gates."""

import asyncio
import random

from interlock.actors import gates
from interlock.actors.guardrail import decode_draft
from interlock.actors.job import Halt, Job
from interlock.actors.replies import checked_reply
from interlock.actors.transitions import budget, turns
from interlock.actors.transitions.calls import Ruling
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import Ending, failure
from interlock.actors.transitions.results import Denied
from interlock.actors.transitions.turns import Draft
from interlock.agents.callbacks import call_user, describe
from interlock.agents.guardrail import Screening, screen
from interlock.schemas.errors import ErrorCode, InterlockError, ModelError
from interlock.schemas.ids import new_token
from interlock.schemas.limits import MAX_MODEL_ATTEMPTS, MAX_RETRY_AFTER, MODEL_TIMEOUT
from interlock.schemas.messages import LLMResponse, Message, Usage
from interlock.schemas.run import Call, Limits
from interlock.schemas.text import storable

_LONGEST_BACKOFF = 30.0


async def call_model(job: Job) -> None:
    limits = job.limits
    if ending := budget.before_model(job.run, limits, job.now, job.agent.max_turns):
        raise Halt(ending)
    messages = await _conversation(job)
    try:
        reply, refused = checked_reply(await _ask(job, messages, limits))
    except InterlockError as error:
        await _retry_or_fail(job, error, limits)
        return
    try:
        if ending := _unenforceable(limits, reply.usage):
            raise Halt(ending)
        if reply.tool_calls:
            await _take_calls(job, reply, refused, limits)
        else:
            await _take_answer(job, reply)
    except Halt as halt:
        await job.end(halt.ending, lambda change: turns.discard_reply(change, reply.usage))


async def _conversation(job: Job) -> list[Message]:
    messages = await job.services.transcripts.messages(job.run)
    if job.agent.system_prompt:
        messages.insert(0, Message("system", job.agent.system_prompt))
    if job.held:
        draft = decode_draft(job.held)
        messages.append(Message("assistant", draft.text, opaque=draft.opaque))
        messages.append(Message("user", f"That answer was not accepted: {draft.objection}\nAnswer again."))
    return messages


async def _ask(job: Job, messages: list[Message], limits: Limits) -> object:
    left = budget.seconds_left(job.run, limits, job.now)
    try:
        llm = await job.agent.llm_for(job.run.scope)
        async with asyncio.timeout(MODEL_TIMEOUT if left is None else min(left, MODEL_TIMEOUT)):
            return await call_user(llm.chat, messages, tools=job.agent.tool_specs)
    except InterlockError:
        raise
    except TimeoutError as error:
        raise ModelError("the model did not answer in time", retryable=True) from error
    except Exception as error:
        raise ModelError(describe(error)) from error


async def _retry_or_fail(job: Job, error: InterlockError, limits: Limits) -> None:
    """The wait before another try is a timer, so it holds no worker."""
    reason, failures = job.scrub(storable(str(error))[:2000]), job.run.model_failures + 1
    if not isinstance(error, ModelError) or not error.retryable:
        raise Halt(failure(error.code, reason))
    if failures >= MAX_MODEL_ATTEMPTS:
        raise Halt(failure(error.code, f"{reason} (tried {failures} times)"))
    delay = error.retry_after or min(_LONGEST_BACKOFF, 2 ** (failures - 1)) * random.uniform(0.5, 1)
    if not 0 < delay <= MAX_RETRY_AFTER:
        raise Halt(failure(error.code, f"{reason} (the provider asks for a wait of {delay:g} seconds)"))
    left = budget.seconds_left(job.run, limits, job.now)
    if left is not None and delay >= left:
        raise Halt(budget.stopped("deadline_seconds", limits.deadline_seconds))
    await job.advance(lambda change: turns.retry_model(change, reason, delay))


def _unenforceable(limits: Limits, usage: Usage | None) -> Ending | None:
    if limits.max_tokens is not None and usage is None:
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, "max_tokens is set, but the model reports no usage")
    if limits.max_cost is not None and usage is not None and usage.cost is None:
        return failure(ErrorCode.LIMIT_UNENFORCEABLE, "max_cost is set, but the model's price is not known")
    return None


async def _take_answer(job: Job, reply: LLMResponse) -> None:
    draft = Draft(job.scrub(reply.content), reply.opaque, reply.truncated)
    if job.agent.output_guardrails:
        await job.advance(lambda change: turns.hold_answer(change, draft, reply.usage))
    else:
        await job.advance(lambda change: turns.accept_answer(change, draft, turns.charge(change, reply.usage)))


async def _take_calls(job: Job, reply: LLMResponse, refused: dict[int, str], limits: Limits) -> None:
    calls: list[Call] = []
    rulings: list[Ruling] = []
    secrets: list[object] = []
    for index, made in enumerate(reply.tool_calls):
        concealed = gates.conceal(job, made.name, made.arguments)
        secrets += concealed.secrets
        calls.append(Call(id=made.id, tool=made.name, arguments=concealed.arguments, sealed=concealed.sealed))
        if index in refused:
            rulings.append(Denied("validation", ErrorCode.INVALID_ARGUMENTS, f"{refused[index]}."))
        else:
            rulings.append((await gates.examine(job, calls[-1])).ruling)

    # Words beside calls are model text too. Failing ones are dropped: a check made for answers should not end the run.
    remark = Screening(job.scrub(reply.content, *secrets))
    if remark.text:
        remark = await screen(job.agent.output_guardrails, remark.text)
    draft = Draft("" if remark.tripped else remark.text, reply.opaque)
    kept = {new_token(): job.services.vault.keep(secrets)} if secrets else {}

    def transition(change: Change) -> None:
        change.run.secrets |= kept
        turns.note_screening(change, "output", remark, "dropped")
        turns.accept_calls(change, draft, reply.usage, calls, rulings, limits)

    await job.advance(transition)
