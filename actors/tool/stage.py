"""The tool actor: passes calls through the gates again, commits their start, and only then runs them."""

import asyncio
import time

from interlock.actors.gates import examination
from interlock.actors.gates.cancel_callbacks import halt_if_cancelled
from interlock.actors.gates.planning import Opening
from interlock.actors.runtime.committer import Handled, PutOff, SetAside, StartRefused
from interlock.actors.runtime.hooks import Halt, tell
from interlock.actors.runtime.job import Begun, Finding, Job
from interlock.actors.tool import first_call
from interlock.actors.tool.attempt import Attempt
from interlock.actors.tool.failover import secure_start
from interlock.actors.transitions import calls
from interlock.actors.transitions.calls import Cleared
from interlock.actors.transitions.change import Change
from interlock.actors.transitions.ending import cancellation
from interlock.actors.transitions.results import Denied
from interlock.agents.policies import ToolEffect
from interlock.agents.relatives import SubAgent
from interlock.agents.spec import AgentSpec
from interlock.schemas.errors import ConfigurationError, ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.parts import Head
from interlock.schemas.run import CallState, Run


class _Start:
    """The transition that starts the next calls, or says why not. Its token stays the same at every try."""

    def __init__(self, job: Job, findings: dict[int, Finding], opening: Opening | None = None) -> None:
        self.opening = opening
        self.findings = findings
        self.rulings = {index: finding.ruling for index, finding in findings.items()}
        self.limits = job.limits
        self._token, self._since = new_token(), time.monotonic()

    def __call__(self, change: Change) -> Begun:
        if self.opening is not None:
            self.opening(change, None)
        started = calls.start(change, self.rulings, self.limits, self._token)
        found = {index: self.findings[index] for index in started}
        cleared = {index: (tool, bound) for index, (_, bound, tool) in found.items() if tool and bound}
        return Begun(self._token, cleared, self._since)


async def run_tools(job: Job) -> Handled:
    if job.begun is None and any(call.state is CallState.RUNNING for call in job.run.calls):
        await job.advance(calls.recover)
        return None
    if job.setup.modelless and not job.run.calls and job.run.turn_seq:
        await first_call.conclude_from_journal(job)
        return None
    try:
        begun = job.begun or await _begin(job)
    except StartRefused as refusal:
        if refusal.reason == "orphaned":
            raise Halt(cancellation(reason="its parent run ended")) from None
        if refusal.reason.startswith("line "):  # for a key in another partition
            return PutOff(int(refusal.reason.split()[1]))
        return SetAside()  # Redis will send the step again when the key is free, or the pause is over
    for index, (tool, _) in begun.calls.items():
        if not tool.repeatable:
            await secure_start(job, index, begun.token, begun.since)
    attempts = [Attempt(job, index, begun.token, *cleared) for index, cleared in begun.calls.items()]
    if len(attempts) == 1:
        await attempts[0].see_through()
    elif attempts:
        job.committer.share()
        for outcome in await asyncio.gather(*(each.see_through() for each in attempts), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
    return None


async def start_early(job: Job, change: Change) -> Begun | None:
    """Adds the next calls' start to the commit that sends their step to this very worker, which saves a commit.

    Only where the gates run none of the user's code, since the step that is committing would have to wait for that.
    """
    run, agent = change.run, job.agent
    if change.next is None or run.ancestors or not run.calls or not agent.has_fixed_gates:
        return None
    for call in (run.calls[index] for index in _next_calls(agent, run)):
        if not (
            (tool := agent.tools.get(call.tool)) and tool.has_fixed_gates and agent.toolbox.has_version(call.version)
        ):
            return None
    try:
        start = await _planned(job.following(job.delivery, change.next, Head(0, run)), job.findings)
    except ConfigurationError:  # it cannot evaluate the rules, which must not hold this step up
        return None
    return start(change) if calls.would_start(change, start.rulings, start.limits) else None


async def _planned(job: Job, known: dict[int, Finding]) -> _Start:
    indexes = _next_calls(job.agent, job.run)
    return _Start(job, {n: known.get(n) or await examination.examine(job, job.run.calls[n]) for n in indexes})


async def _begin(job: Job, *, told: bool = False) -> Begun:
    await halt_if_cancelled(job)
    opening = None if job.run.calls else await first_call.examined(job)
    start = _Start(job, job.findings, opening) if opening else await _planned(job, {})
    # A call with an exclusive key or a rate limit runs alone, so it is the first.
    index, ruling = next(iter(start.rulings.items()), (0, None))
    key = ruling.exclusive if isinstance(ruling, Cleared) and await _takes_key_first(job, ruling) else None
    if key is not None and not opening and job.run.calls[index].lock is None:
        await job.advance(lambda change: calls.take_key(change, index, key))
        start = await _planned(job, {})
    if "before_tool" in job.agent.hooks and not told:
        for tool, arguments in calls.first_starts(Change(job.run, job.now, job.setup), start.rulings, start.limits):
            await tell(job.agent, "before_tool", tool, arguments)
    try:
        return await job.advance(start)
    except StartRefused as refusal:
        what, _, revision = refusal.reason.partition(" ")
        if what in ("rules", "grant"):  # they have changed since the gates looked
            job.services.rules.expect(int(revision or 0))
            return await _begin(job, told=True)
        refused = start.findings[index].tool
        limit = refused.rate_limit if refused and refusal.reason == "rate_limited" else None
        if limit is None:
            raise
        text = f"this tool may be used {limit.times} times in {limit.seconds:g} seconds, and that is used up."
        return await job.advance(_Start(job, {index: Finding(Denied("budget", ErrorCode.RATE_LIMITED, text))}, opening))


async def _takes_key_first(job: Job, cleared: Cleared) -> bool:
    """Until the key is held, another call may change what the preview describes.

    And across shards a call asks for its key again and again, of which its hooks need not hear.
    """
    if cleared.exclusive is None or cleared.preview is not None:
        return cleared.exclusive is not None
    return "before_tool" in job.agent.hooks and len(await job.services.claims.shards_of(job.run)) > 1


def _next_calls(agent: AgentSpec, run: Run) -> list[int]:
    """The first call that is not done, and with it its neighbours if they and it only read."""
    chosen: list[int] = []
    for index, call in enumerate(run.calls):
        if call.state is CallState.DONE:
            continue
        together = _runs_with_others(agent, call.tool)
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
