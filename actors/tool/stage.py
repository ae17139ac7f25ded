"""The tool actor: passes calls through the gates again, commits their start, and only then runs them."""

import asyncio
import time
from typing import NoReturn

from interlock.actors.gates import examination
from interlock.actors.gates.cancel_callbacks import halt_if_cancelled
from interlock.actors.runtime.hooks import Halt, tell
from interlock.actors.runtime.job import Begun, Job, Overtaken, StartRefused
from interlock.actors.tool.attempt import Attempt
from interlock.actors.tool.failover import secure_start
from interlock.actors.transitions import calls
from interlock.actors.transitions.calls import Cleared, Finding, Ruling
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import cancellation
from interlock.actors.transitions.results import Denied
from interlock.agents.policies import ToolEffect
from interlock.agents.spec import AgentSpec, SubAgent
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.run import CallState, Op


async def run_tools(job: Job) -> None:
    begun = job.begun or await _begin(job)
    for index in begun.calls:
        if not job.agent.tools[job.run.calls[index].tool].repeatable:
            await secure_start(job, index, begun.token, begun.since)
    attempts = [Attempt(job, index, begun.token, bound) for index, bound in begun.calls.items()]
    if len(attempts) == 1:
        await attempts[0].see_through()
    elif attempts:
        job.share()
        for outcome in await asyncio.gather(*(each.see_through() for each in attempts), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


async def _reserve_key(job: Job, index: int, ruling: Ruling) -> bool:
    if not isinstance(ruling, Cleared) or ruling.preview is None or (key := ruling.exclusive) is None:
        return False
    if job.run.calls[index].lock is not None:
        return False
    try:
        await job.advance(lambda change: calls.take_key(change, index, key))
    except StartRefused as refusal:
        _leave(job, refusal)
    return True


def _leave(job: Job, refusal: StartRefused) -> NoReturn:
    if refusal.reason == "orphaned":
        raise Halt(cancellation(reason="its parent run ended")) from None
    job.acknowledged = True  # Redis has set the step aside, and will send it again when the key is free
    raise Overtaken from None


async def start_early(job: Job, change: Change) -> Begun | None:
    """Adds the next calls' start to the commit that sends their step to this very worker, which saves a commit.

    Only where the gates run none of the user's code, since the step that is committing would have to wait for that.
    """
    run, agent = change.run, job.agent
    if change.next is None or change.next.op is not Op.RUN_TOOLS or run.ancestors or not agent.has_fixed_gates:
        return None
    indexes = _next_calls(job)
    if not all((tool := agent.tools.get(run.calls[index].tool)) and tool.has_fixed_gates for index in indexes):
        return None
    if not all(agent.has_version(run.calls[index].version) for index in indexes):
        return None
    findings = {index: job.findings.get(index) or await examination.examine(job, run.calls[index]) for index in indexes}
    rulings, token = {index: finding.ruling for index, finding in findings.items()}, new_token()
    if not calls.would_start(change, rulings, job.limits):
        return None
    return _begun(token, calls.start(change, rulings, job.limits, token), findings, time.monotonic())


async def _begin(job: Job) -> Begun:
    token = new_token()
    if any(call.state is CallState.RUNNING for call in job.run.calls):
        await job.advance(calls.recover)
        return Begun(token, {}, time.monotonic())
    await halt_if_cancelled(job)
    findings = {index: await examination.examine(job, job.run.calls[index]) for index in _next_calls(job)}
    for index, finding in findings.items():
        # Until the key is held, another call may change what the preview describes.
        if await _reserve_key(job, index, finding.ruling):
            findings[index] = await examination.examine(job, job.run.calls[index])
    since = time.monotonic()
    started = await _start(job, {index: finding.ruling for index, finding in findings.items()}, token)
    return _begun(token, started, findings, since)


def _begun(token: str, started: list[int], findings: dict[int, Finding], since: float) -> Begun:
    return Begun(token, {index: bound for index in started if (bound := findings[index].bound)}, since)


async def _start(job: Job, rulings: dict[int, Ruling], token: str) -> list[int]:
    limits = job.limits
    if "before_tool" in job.agent.hooks:
        for index in job.rehearse(lambda change: calls.first_starts(change, rulings, limits)):
            cleared = rulings[index]
            assert isinstance(cleared, Cleared)
            await tell(job.agent, "before_tool", job.run.calls[index].tool, cleared.arguments)
    try:
        return await job.advance(lambda change: calls.start(change, rulings, limits, token))
    except StartRefused as refusal:
        if refusal.reason in ("waiting", "orphaned"):
            _leave(job, refusal)
        (index,) = rulings  # a call with a rate limit runs alone
        limit = job.agent.tools[job.run.calls[index].tool].rate_limit
        assert limit is not None
        text = f"this tool may be used {limit.times} times in {limit.seconds:g} seconds, and that is used up."
        denied: dict[int, Ruling] = {index: Denied("budget", ErrorCode.RATE_LIMITED, text)}
        return await job.advance(lambda change: calls.start(change, denied, limits, token))


def _next_calls(job: Job) -> list[int]:
    """The first call that is not done, and with it its neighbours if they and it only read."""
    chosen: list[int] = []
    for index, call in enumerate(job.run.calls):
        if call.state is CallState.DONE:
            continue
        together = _runs_with_others(job.agent, call.tool)
        if call.state is not CallState.READY or (chosen and not together):
            break
        chosen.append(index)
        if not together:
            break
    return chosen


def _runs_with_others(agent: AgentSpec, name: str) -> bool:
    tool = agent.tools.get(name)
    if tool is None or tool.effect is not ToolEffect.READ or isinstance(tool, SubAgent):
        return False
    if tool.rate_limit or tool.exclusive:
        return False
    return name not in agent.interrupt_before and name not in agent.interrupt_after
