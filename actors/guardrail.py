"""The guardrail actor: nothing enters the journal, or reaches a model or a caller, before it has passed here."""

import msgspec
from msgspec import structs

from interlock.actors.job import Job
from interlock.actors.transitions import turns
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.turns import Draft
from interlock.agents.guardrail import screen
from interlock.schemas.limits import MAX_REASKS

decode_draft = msgspec.json.Decoder(Draft).decode


async def check_input(job: Job) -> None:
    agent = job.agent
    screening = await screen(agent.input_guardrails, job.held.decode())

    def screened(change: Change) -> None:
        turns.begin(change, sensitive=agent.takes_secrets)
        turns.note_screening(change, "input", screening)

    def accept(change: Change) -> None:
        screened(change)
        turns.accept_input(change, screening.text)

    if screening.tripped:
        await job.end(turns.blocked(screening), screened)
    else:
        await job.advance(accept)


async def check_output(job: Job) -> None:
    draft = decode_draft(job.held)
    screening = await screen(job.agent.output_guardrails, draft.text)

    def screened(change: Change) -> None:
        turns.note_screening(change, "output", screening)

    def accept(change: Change) -> None:
        screened(change)
        # A provider's own fields may quote what was redacted.
        turns.accept_answer(change, structs.replace(draft, text=screening.text, opaque=opaque))

    opaque = None if screening.rewritten_by else draft.opaque
    if not screening.tripped:
        await job.advance(accept)
    elif screening.retry and job.run.reasks < MAX_REASKS:
        await job.advance(lambda change: turns.ask_model_again(change, draft, screening))
    else:
        await job.end(turns.blocked(screening), screened)
