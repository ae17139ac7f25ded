"""The tool actor: passes calls through the gates again, commits their start, and only then runs them."""

import asyncio

from interlock.actors import gates
from interlock.actors.attempt import Attempt
from interlock.actors.job import Job
from interlock.actors.transitions import calls
from interlock.agents.policies import ToolEffect
from interlock.schemas.ids import new_token
from interlock.schemas.run import CallState


async def run_tools(job: Job) -> None:
    if any(call.state is CallState.RUNNING for call in job.run.calls):
        await job.advance(calls.recover)
        return
    findings = {index: await gates.examine(job, job.run.calls[index]) for index in _next_calls(job)}
    rulings = {index: finding.ruling for index, finding in findings.items()}
    token, limits = new_token(), job.limits
    started = await job.advance(lambda change: calls.start(change, rulings, limits, token))

    attempts = [Attempt(job, index, token, bound) for index in started if (bound := findings[index].bound)]
    if len(attempts) == 1:
        await attempts[0].see_through()
    elif attempts:
        job.share()
        for outcome in await asyncio.gather(*(each.see_through() for each in attempts), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def _next_calls(job: Job) -> list[int]:
    """The first call that is not done, and with it its neighbours if they and it only read."""
    chosen: list[int] = []
    for index, call in enumerate(job.run.calls):
        if call.state is CallState.DONE:
            continue
        tool = job.agent.tools.get(call.tool)
        only_reads = tool is not None and tool.effect is ToolEffect.READ
        if call.state is not CallState.READY or (chosen and not only_reads):
            break
        chosen.append(index)
        if not only_reads:
            break
    return chosen
