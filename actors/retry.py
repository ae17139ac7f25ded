"""The first step of a retried run, which has its session again and sees what has been said there since."""

from interlock.actors.runtime.job import Job
from interlock.actors.transitions import retrying
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.results import Result
from interlock.broker.stores.runs import RunStore
from interlock.schemas.journal import Kind
from interlock.schemas.retries import decode_open_turn
from interlock.schemas.run import Op, RunStatus


async def go_on(job: Job) -> None:
    run, services = job.run, job.services
    if run.then is Op.CHECK_INPUT:
        await job.advance(retrying.check_input_again)
        return
    turn, aftermath = decode_open_turn(job.held or b"{}"), await _aftermath(services.runs, run.id)
    session = await services.sessions.open(run, job.agent.history_window) if run.in_session else None

    def transition(change: Change) -> None:
        if change.before.seq == run.seq:
            retrying.go_on(change, turn, aftermath, session)

    await job.advance(transition)
    if job.current:  # the journal has grown, perhaps by a late result
        await go_on(job)


async def _aftermath(runs: RunStore, run_id: str) -> retrying.Aftermath:
    found = retrying.Aftermath({}, set())
    async for record in runs.journal(run_id):
        facts = record.facts
        if record.kind is Kind.LATE_RESULT and record.payload and "attempt" in facts:
            found.late[facts["attempt"]] = Result(record.payload["text"], facts["status"])
        elif record.kind is Kind.CALL_STARTED and "child" in facts:
            child = await runs.load(facts["child"])
            if child and child.run.status is not RunStatus.COMPLETED:
                found.started.update(await runs.started_calls(child.run.id))
    return found
