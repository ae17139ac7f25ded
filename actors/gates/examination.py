"""The gates that need an agent's code: validation, permissions, scope, rules, and whether a person must approve.

They run before anyone is asked, and again just before a call starts. The budget gate is pure, in the transitions.
"""

import math
from typing import Any

from interlock.actors.gates import standing
from interlock.actors.gates.concealing import reveal
from interlock.actors.gates.voters import all_still_approvers
from interlock.actors.runtime.hooks import log_failure
from interlock.actors.runtime.job import Finding, Job
from interlock.actors.runtime.rule_book import Rules
from interlock.actors.transitions.calls import Cleared, Ruling, always_key
from interlock.actors.transitions.results import Denied
from interlock.agents.callbacks import describe_error
from interlock.agents.policies import ApprovalPolicy, Deny, Policy, ToolEffect
from interlock.agents.relatives import Handoff, SubAgent
from interlock.agents.rules.ruleset import Match
from interlock.agents.tools.gate_functions import GateContext, ask_gate
from interlock.agents.tools.signature import Bound
from interlock.agents.tools.tool import OWN_GATE, Tool
from interlock.agents.values.secrets import Path, find_secrets, replaced
from interlock.schemas.codec import as_json, digest, fingerprint
from interlock.schemas.commit import Rate
from interlock.schemas.errors import ErrorCode
from interlock.schemas.limits import MAX_AGENT_DEPTH, MAX_PREVIEW_BYTES, check_size
from interlock.schemas.messages import ToolSpec
from interlock.schemas.rules import BLANKET_DEFAULTS, Cause
from interlock.schemas.run import Call
from interlock.schemas.terms import together
from interlock.schemas.text import MASK, person_key, storable

_MOST_REASONS = 5


class _Refused(Exception):
    """A gate function has returned `Deny`."""

    def __init__(self, denial: Denied) -> None:
        self.denial = denial


async def offered_tools(job: Job) -> tuple[ToolSpec, ...]:
    """What the model is shown: only what this run may call, since a policy may be what keeps tenants apart."""
    agent = job.agent
    if not agent.tools:
        return ()
    try:
        policy = await agent.policy_for(job.run.scope)
    except Exception as error:
        log_failure("the agent's policy function failed, so the model is offered no tool", error)
        return ()
    return agent.toolbox.specs_under(policy)


async def examine(job: Job, call: Call) -> Finding:
    tool = job.agent.tools.get(call.tool)
    if tool is None:
        known = ", ".join(spec.name for spec in await offered_tools(job)) or "none"
        text = f"there is no tool named {call.tool!r:.100}. The tools are: {known}."
        return Finding(Denied("validation", ErrorCode.UNKNOWN_TOOL, text))
    rules = await job.services.rules.governing(job.run)
    if job.run.caller is not None and any(each.reads_called for each in rules.sets):
        job.read = await job.services.calls.called_in(job.delivery.partition, job.run.caller.thread)
    elif rules.sets and not (call.version or job.read or job.run.called) and job.run.turns:
        await standing.recall_format_1(job)
    try:
        salt, arguments = reveal(job, call)
        secrets = find_secrets(tool.parameters, arguments) if tool.has_secrets else {}
        job.secrets.meet(secrets.values())
        policy = await job.agent.policy_for(job.run.scope)
        objection = tool.objection_of(policy)
        try:
            if MASK in secrets.values():
                raise ValueError(f"{MASK} only stands for a secret; pass the value itself")
            bound = tool.signature.bind(arguments, earlier_defaults(job, call, tool))
        except ValueError as error:
            # What is wrong with them would describe a tool that this run may not see.
            text = f"the arguments do not fit, and {objection[2]}" if objection else f"{error}."
            return Finding(Denied("validation", ErrorCode.INVALID_ARGUMENTS, job.scrub(text)))
        if objection:
            return Finding(Denied(*objection))
        if tool.has_secrets:  # defaults and validators make some
            job.secrets.meet(find_secrets(tool.parameters, bound.arguments).values())
        if isinstance(tool, SubAgent) and len(job.run.ancestors) >= MAX_AGENT_DEPTH:
            return Finding(Denied("budget", ErrorCode.TOO_LARGE, f"sub-agents nest {MAX_AGENT_DEPTH} deep at most."))
        return Finding(await _clear(job, call, tool, policy, rules, bound, salt), bound, tool)
    except _Refused as refusal:
        return Finding(refusal.denial)
    except Exception as error:
        log_failure(f"a check on a call of {tool.name} failed", error)
        text = f"a check on this call failed ({describe_error(error)})."
        return Finding(Denied("approval", ErrorCode.CHECK_FAILED, text))


def earlier_defaults(job: Job, call: Call, tool: Tool) -> dict[Path, Any]:
    """A parameter's own plain default is code: if it has changed, people are asked again, though only once."""
    stored: Any = job.services.vault.open(call.defaults) if isinstance(call.defaults, str) else call.defaults
    afresh = tool.signature.made_afresh
    return {
        tuple(path): was
        for path, was in stored
        if len(path) > 1 or path[0] in afresh or isinstance(was, dict | list) or call.stale
    }


async def _clear(
    job: Job, call: Call, tool: Tool, policy: Policy, rules: Rules, bound: Bound, salt: str | None
) -> Ruling:
    run, arguments = job.run, bound.arguments

    def context() -> GateContext:
        return GateContext(run.id, run.scope, as_json(run.metadata), job.services.deps)

    async def answer_of(name: str, gate: Any) -> Any:
        if not callable(gate):
            return gate
        answer = await ask_gate(name, gate, bound.values, context)
        if isinstance(answer, Deny):
            raise _Refused(_denial(job, "approval", [Match(Cause(name), answer.reason)], shown))
        return answer

    found = find_secrets(tool.parameters, arguments) if tool.has_secrets else {}
    masked = replaced(arguments, dict.fromkeys(found, MASK)) if found else arguments
    shown = job.scrub(masked)
    verdict = standing.verdict(job, rules, tool, masked)
    if denying := verdict.of("deny"):
        return _denial(job, "rules", denying, shown)
    own = await answer_of("approval", tool.approval)
    has_gate = tool.approval is not None or tool.confirmation_gate is not False
    asking = {
        "approval": own is not None,
        tool.confirms_as: await answer_of(OWN_GATE, tool.confirmation_gate),
        "effect": (tool.effect or ToolEffect.READ) in policy.approval_effects,
        "gateway": job.agent.asks_by_default and tool.effect is None and tool.confirms_as == OWN_GATE and not has_gate,
    }
    gates, demands = [gate for gate, asks in asking.items() if asks], verdict.of("approval")
    lifting = verdict.of("allow") if any(gate in BLANKET_DEFAULTS for gate in gates) else []
    gates = [gate for gate in gates if not (lifting and gate in BLANKET_DEFAULTS)]
    needs_approval = bool(gates or demands)
    approval = own if isinstance(own, ApprovalPolicy) else tool.default_approval
    terms = own_terms = (approval or await job.agent.approval_for(run.scope)).terms
    if demands:
        terms = together(*[match.terms for match in demands], *([terms] if gates else []))
    if needs_approval and shown != masked:
        # Otherwise a model could hide any argument from the approver by also passing it as a secret.
        text = "a secret's value also stands in an argument that the approver must see."
        return Denied("validation", ErrorCode.INVALID_ARGUMENTS, text)
    preview = None
    if needs_approval and call.replays and call.started is not None:
        preview = call.started.preview  # the call's own steps may have changed what it would show now
    elif needs_approval and tool.preview is not None:
        preview = storable(await answer_of("preview", tool.preview))
        check_size("the preview", len(preview.encode()), MAX_PREVIEW_BYTES)
    if preview != (scrubbed := job.scrub(preview)):
        preview = f"{scrubbed}\n(Text that matches a secret is hidden in this preview.)"
    exclusive = await answer_of("exclusive", tool.exclusive)
    always_by = (
        run.always.get(always_key(run, call.tool, tool.edition, terms))
        if run.always and call.approval is None
        else None
    )
    may_be_granted = needs_approval and terms.max_grant and call.approval is None
    defaults = list(bound.defaults.items())
    return Cleared(
        arguments=shown,
        digest=digest(run.id, tool.identity, arguments, preview, salt),
        preview=preview,
        exclusive=None if exclusive is None else fingerprint(run.scope.tenant, str(exclusive)),
        terms=terms,
        needs_approval=needs_approval,
        repeatable=tool.repeatable,
        cost=tool.cost,
        rate=_rate(job, tool),
        sub_agent=tool.agent.name if isinstance(tool, SubAgent) else None,
        hands_to=tool.to if isinstance(tool, Handoff) else None,
        defaults=job.services.vault.seal(defaults) if defaults and shown != arguments else defaults,
        takes_secrets=tool.has_secrets,
        always_lapsed=always_by is not None and not await all_still_approvers(job, always_by, terms),
        causes=(*map(Cause, gates), *(match.cause for match in demands or lifting)),
        rules=rules.revision,
        own_terms=own_terms if demands else None,
        version=tool.version,
        edition=tool.edition,
        grant=await standing.covering_grant(job, tool, shown, terms) if may_be_granted else None,
    )


def _denial(job: Job, gate: str, matches: list[Match], shown: dict[str, Any]) -> Denied:
    text = " ".join(f"{storable(match.reason)[:2000]} ({match.cause})" for match in matches[:_MOST_REASONS])
    return Denied(gate, ErrorCode.RULE_DENIED, job.scrub(text), tuple(match.cause for match in matches), shown)


def _rate(job: Job, tool: Tool) -> Rate | None:
    if tool.rate_limit is None:
        return None
    key = fingerprint(job.run.scope.tenant, person_key(job.run.scope.user or ""), tool.name)
    return Rate(key, tool.rate_limit.times, math.ceil(tool.rate_limit.seconds * 1000))
