"""Whether this worker has the keys and the code for a step. During a rolling deploy, another may have them."""

from interlock.actors.runtime.hooks import Halt
from interlock.actors.runtime.job import Job
from interlock.actors.runtime.services import Services
from interlock.actors.transitions.ending import failure
from interlock.client.key_survey import waiting_runs
from interlock.schemas.errors import ConfigurationError, ErrorCode
from interlock.schemas.run import Call, CallState, Op
from interlock.schemas.steps import stage_of
from interlock.schemas.vault import SET_A_SECRET_KEY
from interlock.schemas.workers import WorkerCard

_WRITE_NO_RECORD = (Op.NOTIFY, Op.POST_RECEIPT, Op.DROP_PAYLOADS, Op.DELETE)
_NEED_NO_SECRET = (Op.CANCEL, Op.EXPIRE, Op.REMIND, Op.ESCALATE, Op.RECORD, Op.CHILD_HELD)
# How long a step waits for newer workers that may only be restarting.
_RESTART_MS = 60_000
_REQUESTS_LOOKED_AT = 20


class ForAnotherWorker(Exception):
    pass


async def check_keys_at_start(services: Services) -> None:
    takers = [name for name, agent in services.agents.items() if agent.toolbox.takes_secrets]
    if takers and not services.vault.keyed:
        raise ConfigurationError(
            f"agent {takers[0]} has a tool that takes a secret, which must be encrypted; {SET_A_SECRET_KEY}"
        )
    for partition in () if services.plain_setup.chain.keyed else services.scheduler.partitions:
        for run in await waiting_runs(services.connection, partition, _REQUESTS_LOOKED_AT):
            if run.seal and run.agent in services.agents:
                raise ConfigurationError(
                    f"the journal of waiting run {run.id} is keyed; set INTERLOCK_AUDIT_KEY, or it would not verify"
                )


def check_keys(job: Job) -> None:
    """Before the step's I/O, which would be repeated each time that it came back."""
    op = job.step.op
    if op in _WRITE_NO_RECORD:
        return
    if job.run.seal and not job.setup.chain.keyed:
        raise ConfigurationError("this run's journal is keyed, and this worker has no INTERLOCK_AUDIT_KEY")
    if op is not Op.DECIDE and op not in _NEED_NO_SECRET and (missing := job.secrets.missing_key()):
        raise missing


async def check_speaker(job: Job) -> None:
    if (speaker := job.run.speaking) not in job.services.agents:
        if any(speaker in peer.agents for peer in await _peers(job)):
            raise ForAnotherWorker
        raise Halt(failure(ErrorCode.UNKNOWN_AGENT, f"the run was handed to {speaker}, which is no longer served"))


async def leave_to_holder_of_key(job: Job, name: str) -> None:
    if any(name in peer.secret_keys for peer in await _peers(job)):
        raise ForAnotherWorker


def calls_of_other_code(job: Job) -> list[Call]:
    """Those that the step will look at, and that were made for a tool which this worker lacks or has otherwise."""
    op = job.step.op
    if not (job.step.edits or op in (Op.CONSULT, Op.REVIEW) or (op is Op.RUN_TOOLS and job.begun is None)):
        return []
    state = CallState.READY if op is Op.RUN_TOOLS else CallState.WAITING
    return [call for call in job.run.calls if call.state is state and not job.agent.toolbox.has_version(call.version)]


async def leave_to_other_code(job: Job, calls: list[Call]) -> None:
    """Returns once that code is gone from the fleet. Then this worker's gates rule on the calls."""
    agent, version, peers = job.run.speaking, calls[0].version, await _peers(job)
    if job.agent.tools_vary:  # no worker can publish a tenant's tools, so the newest one rules
        may_be_older = any(peer.started > job.services.started for peer in peers)
    elif any(version in peer.tool_versions.get(agent, ()) for peer in peers):
        raise ForAnotherWorker
    else:
        may_be_older = job.services.started_at < job.run.turn_at and calls[0].tool not in job.agent.tools
    if may_be_older and job.now - (job.step.at or job.run.updated_at) < _RESTART_MS:
        raise ForAnotherWorker


async def _peers(job: Job) -> list[WorkerCard]:
    me, stage = job.services.scheduler.consumer, stage_of(job.step.op)
    workers = await job.services.workers.live()
    return [each for each in workers if each.id != me and stage in each.stages and job.run.agent in each.agents]
