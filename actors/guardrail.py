"""The guardrail actor: nothing enters the journal, or reaches a model or a caller, before it has passed here."""

import msgspec
from msgspec import structs

from interlock.actors.gates.discovery import learn_tools
from interlock.actors.gates.planning import Plan
from interlock.actors.gates.replies import checked_reply, setting_of
from interlock.actors.runtime.hooks import Halt, tell
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import turns
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import complete
from interlock.actors.transitions.flow import finish_step
from interlock.actors.transitions.turns import Draft
from interlock.agents.guardrail import screen, screen_names
from interlock.schemas.checkpoints import Seed
from interlock.schemas.files import File
from interlock.schemas.limits import MAX_REASKS
from interlock.schemas.messages import LLMResponse, Message, Screening
from interlock.schemas.run import Op

_NO_FILES = Screening(
    "",
    tripped="files",
    message="this agent takes no files, since its guardrails cannot read them; see Agent(allow_unchecked_files=True)",
)


async def check_input(job: Job) -> None:
    if job.run.seq == 0 and "guardrail" in job.setup.before:
        await job.advance(lambda change: finish_step(change, Op.CHECK_INPUT))
    elif job.run.fork is not None:
        await _check_seed(job, msgspec.json.decode(job.held, type=Seed))
    elif job.run.has_input_files:
        message = msgspec.json.decode(job.held, type=Message)
        await _check_text(job, message.content, message.files)
    else:
        await _check_text(job, job.held.decode())


async def check_output(job: Job) -> None:
    draft = turns.decode_draft(job.held)
    screening = await screen(job.agent.output_guardrails, draft.text, setting_of(job))
    if screening.tripped and screening.retry and job.run.reasks < MAX_REASKS:
        await tell(job.agent, "on_guardrail_trip", "output", screening.message)
        await job.advance(lambda change: turns.ask_model_again(change, draft, screening))
    elif screening.tripped:
        await _block(job, "output", screening)
    else:
        # A provider's own fields may quote what was redacted.
        passed = Draft(screening.text, None if screening.rewritten_by else draft.opaque, draft.truncated)

        def accept(change: Change) -> None:
            turns.note_screening(change, "output", screening)
            turns.accept_answer(change, passed)

        if turns.completes(passed, job.setup):
            await tell(job.agent, "on_run_end", passed.text, scope=job.run.scope)
        await job.advance(accept)


async def complete_run(job: Job) -> None:
    """Completes a run that a breakpoint held after its answer."""
    await tell(job.agent, "on_run_end", job.run.output, scope=job.run.scope)
    await job.advance(complete)


async def _tell_start(job: Job, text: str, *, rewritten: bool) -> None:
    try:
        await tell(job.agent, "on_run_start", text, scope=job.run.scope)
    except Halt as halt:
        raise Halt(halt.ending._replace(screened=rewritten)) from halt


async def _block(job: Job, stage: str, screening: Screening) -> None:
    ending = turns.blocked(screening)
    try:
        await tell(job.agent, "on_guardrail_trip", stage, screening.message)
    except Halt as halt:
        ending = halt.ending._replace(screened=True)
    await job.end(ending, lambda change: turns.note_screening(change, stage, screening))


async def _check_text(job: Job, text: str, files: tuple[File, ...] = ()) -> None:
    agent = job.agent
    refused = files and not agent.takes_files
    screening = _NO_FILES if refused else await screen(agent.input_guardrails, text)
    if screening.tripped:
        await _block(job, "input", screening)
        return
    files = files and await screen_names(agent.input_guardrails, files)
    await _tell_start(job, screening.text, rewritten=bool(screening.rewritten_by))
    session = await job.services.sessions.open(job.run, agent.history_window) if job.run.in_session else None

    def accept(change: Change) -> None:
        turns.note_screening(change, "input", screening)
        if agent.first is not None:
            change.run.hand_to(agent.name)
        turns.accept_input(change, screening.text, session, files)

    await job.advance(accept)


async def _check_seed(job: Job, seed: Seed) -> None:
    """A fork: each edited message passes the guardrails of its role, and the run goes on from the last."""
    agent, messages = job.agent, list(seed.messages)
    reply = messages.pop() if messages[-1].role == "assistant" else None
    if reply is not None and reply.tool_calls:
        await learn_tools(job)
    checks = {"assistant": ("output", agent.output_guardrails), "tool": ("tool_result", agent.tool_result_guardrails)}
    screenings: list[tuple[str, Screening]] = []
    for index in (index for index in seed.edited if index < len(messages)):
        stage, guardrails = checks.get(messages[index].role, ("input", agent.input_guardrails))
        setting = setting_of(job, messages[:index], remark=bool(messages[index].tool_calls))
        text, files = messages[index].content, messages[index].files
        if files and not (agent.takes_files if stage == "input" else agent.lets_files_past(guardrails)):
            screening = _NO_FILES
        else:
            screening = await screen(guardrails if text else (), text, setting if stage == "output" else None)
        if screening.tripped:
            await _block(job, stage, screening)
            return
        screenings.append((stage, screening))
        files = await screen_names(guardrails, files)
        messages[index] = structs.replace(messages[index], content=screening.text, files=files)
    latest_input = next((message.content for message in reversed(messages) if message.role == "user"), "")
    await _tell_start(job, latest_input, rewritten=any(each.rewritten_by for _, each in screenings))
    open_turn = None
    if reply is not None and reply.tool_calls:
        made = LLMResponse(content=reply.content, tool_calls=reply.tool_calls, opaque=reply.opaque)
        open_turn = await Plan(job, *checked_reply(made)).examine(messages)

    def accept(change: Change) -> None:
        for stage, screening in screenings:
            turns.note_screening(change, stage, screening)
        turns.accept_seed(change, messages)
        if open_turn is not None:
            open_turn(change, None)
        elif reply is not None:
            turns.check_answer(change, Draft(reply.content, reply.opaque))
        else:
            finish_step(change)

    await job.advance(accept)
