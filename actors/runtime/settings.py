"""Gives a step its agent as it is for the run's scope. Each step asks anew, so a change during a wait is seen."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from interlock.actors.runtime import fitness
from interlock.actors.runtime.hooks import Halt, log_failure
from interlock.actors.runtime.job import Answer, Job
from interlock.actors.transitions.ending import failure
from interlock.agents.by_scope import ByScope, value_for
from interlock.agents.callbacks import describe_error
from interlock.agents.checks import each
from interlock.agents.mcp.declaration import MCPTools, checked_headers
from interlock.agents.reach import reached_by_handoffs
from interlock.agents.relatives import SubAgent
from interlock.agents.spec import AgentSpec
from interlock.schemas.errors import ErrorCode
from interlock.schemas.run import CallState, Op
from interlock.schemas.vault import SET_A_SECRET_KEY

_FRESH_FOR = 1.0  # seconds for which steps that follow each other in one worker share an answer
_CARRIED = ("input_guardrails", "run_policy")
_NEED_NONE = (
    *(Op.FINISH, Op.RETRY, Op.EXPIRE, Op.REMIND, Op.ESCALATE, Op.RECORD, Op.CANCEL),
    *(Op.NOTIFY, Op.DROP_PAYLOADS, Op.DELETE, Op.POST_RECEIPT, Op.CHILD_HELD),
)


def are_needed(job: Job) -> bool:
    """A person can decide, and a call can be put in doubt, while a tenant's function fails."""
    op, run, first = job.step.op, job.run, job.services.agents.get(job.run.agent)
    if first is None or not (first.varies or first.handoffs or run.speaker) or run.ended or op in _NEED_NONE:
        return False
    if op is Op.RUN_TOOLS and job.begun is None and any(call.state is CallState.RUNNING for call in job.run.calls):
        return False
    return op is not Op.DECIDE or job.step.edits


async def load(job: Job) -> bool:
    """Raises `Halt` with the cause. False where a waiting run is better left to wait: its calls are checked later."""
    agents, run = job.services.agents, job.run
    speaker = await _speaker_of(job)
    try:
        agent = await _view(job, agents[speaker])
        if speaker != run.agent:
            agent = agent.taking_over_from(await _view(job, agents[run.agent], only=_CARRIED))
    except Halt as halt:
        if job.step.op not in (Op.REVIEW, Op.DECIDE):
            raise
        job.lacks_settings = halt.ending.message
        return False
    job.speak_as(agent)
    return True


async def _speaker_of(job: Job) -> str:
    """A new message is for whoever its session was last handed to, unless a deploy has taken away every way there."""
    run, services = job.run, job.services
    first = services.agents[run.agent]
    if job.step.op is Op.CHECK_INPUT and run.in_session and first.handoffs:
        speaker = (await services.sessions.open(run, 0)).speaker
        return speaker if speaker and speaker in reached_by_handoffs(first, services.agents) else run.agent
    await fitness.check_speaker(job)
    return run.speaking


async def _view(job: Job, agent: AgentSpec, only: tuple[str, ...] | None = None) -> AgentSpec:
    if not agent.varies:
        return agent
    names = [name for name in agent.by_scope if only is None or name in only]
    answers = await asyncio.gather(*(_ask(job, agent, name, agent.by_scope[name]) for name in names))
    values = dict(zip(names, answers, strict=True))
    try:
        if agent.tools_vary and only is None:
            own = [tool for tool in agent.own_tools.values() if tool not in agent.handoffs]
            listed = each("tools", values.get("tools", [*own, *agent.mcp_servers]), object)
            values["tools"] = [await _as_tenants(job, agent, item) for item in listed]
        view = agent.with_settings(values)
        _check_tools(job, view)
    except (TypeError, ValueError) as error:
        raise _failed(agent, "a function of the scope gave what cannot be used", error) from error
    return view


async def _ask(job: Job, agent: AgentSpec, setting: str, fn: ByScope, which: object = None) -> Any:
    key = agent.name, setting, which
    if (known := job.answers.get(key)) is None or time.monotonic() > known.asked_at + _FRESH_FOR:
        try:
            asked_at, value = time.monotonic(), await value_for(job.run.scope, fn)
            value = [*value] if isinstance(value, Iterator) else value
        except Exception as error:
            raise _failed(agent, f"its function for {setting} failed", error) from error
        known = job.answers[key] = Answer(value, asked_at)
    return known.value


async def _as_tenants(job: Job, agent: AgentSpec, item: object) -> object:
    """Only a server that is declared for all, with fixed headers, is shared between tenants."""
    if not isinstance(item, MCPTools) or not (item.headers_for or "tools" in agent.by_scope):
        return item
    headers = item.headers
    if item.headers_for:
        headers = checked_headers(await _ask(job, agent, "MCP headers", item.headers_for, item))
    return job.services.mcp_pool.lend(item, job.run.scope.tenant, headers, job.holdings)


def _check_tools(job: Job, view: AgentSpec) -> None:
    for tool in view.own_tools.values() if view.tools_vary else ():
        if tool.has_secrets and not job.services.vault.keyed:
            raise ValueError(f"the tool {tool.name} takes a secret, which must be encrypted; {SET_A_SECRET_KEY}")
        if isinstance(tool, SubAgent) and tool.agent.name not in job.services.agents:
            raise ValueError(
                f"no worker would serve the sub-agent {tool.agent.name}; list it in Agent(sub_agents=[...])"
            )


def _failed(agent: AgentSpec, what: str, error: Exception) -> Halt:
    log_failure(f"{agent.name}: {what}", error)
    return Halt(failure(ErrorCode.HOOK_FAILED, f"{agent.name}: {what}: {describe_error(error)}"))


async def load_breakpoint_terms(job: Job) -> None:
    """Any transition may come to a breakpoint, and transitions cannot call the agent's `approval` function."""
    if not (job.setup.before or job.setup.after):
        return
    try:
        job.setup = job.setup._replace(breakpoint_terms=(await job.agent.approval_for(job.run.scope)).terms)
    except Exception as error:
        reason = f"the agent's approval function raised {describe_error(error)}"
        raise Halt(failure(ErrorCode.CHECK_FAILED, reason)) from error
