"""The first step of a run that has no model. It puts the run's one call through the gates."""

from interlock.actors.gates import discovery
from interlock.actors.gates.planning import Opening, Plan
from interlock.actors.gates.replies import checked_reply
from interlock.actors.runtime.hooks import Halt
from interlock.actors.runtime.job import Job
from interlock.actors.transitions import modelless
from interlock.actors.transitions.ending import failure
from interlock.agents.spec import Modelless
from interlock.schemas.errors import ErrorCode, ToolServerError
from interlock.schemas.journal import Kind
from interlock.schemas.messages import LLMResponse


async def examined(job: Job) -> Opening:
    agent, run, services = job.agent, job.run, job.services
    assert isinstance(agent, Modelless)
    # An ask of format 1 has its input in the journal by now.
    text = job.held.decode() or (await services.transcripts.messages(run))[0].content
    if run.caller is not None and not text.startswith("{"):
        text = services.vault.open(text)
    try:
        call = agent.call_in(text)
        await discovery.learn_tool(job, call.name)
    except ValueError as error:
        raise Halt(failure(ErrorCode.INVALID_ARGUMENTS, str(error))) from None
    except ToolServerError as error:
        raise Halt(failure(error.code, str(error))) from None
    return await Plan(job, *checked_reply(LLMResponse(tool_calls=[call]))).examine()


async def conclude_from_journal(job: Job) -> None:
    """For an ask of format 1 that had its outcome, and was about to tell a model."""
    records = [record async for record in job.services.runs.journal(job.run.id, after=job.run.turn_seq)]
    result = next(record for record in records if record.kind in (Kind.CALL_FINISHED, Kind.CALL_DENIED))
    await job.advance(lambda change: modelless.conclude(change, result))
