"""The gates that need an agent's code: validation, permissions, scope, and whether a person must approve.

They run before anyone is asked, and again just before a call starts. The budget gate is pure, in the transitions.
"""

import copy
import math
from typing import Any, NamedTuple

from interlock.actors.job import Job
from interlock.actors.transitions.calls import Cleared, Finding, Ruling
from interlock.actors.transitions.results import Denied
from interlock.agents.callbacks import call_within, describe
from interlock.agents.policies import ApprovalPolicy, Policy, ToolEffect
from interlock.agents.secrets import find_secrets, replaced
from interlock.agents.spec import SubAgent
from interlock.agents.tool import Tool
from interlock.schemas.codec import digest, fingerprint
from interlock.schemas.commit import Rate
from interlock.schemas.errors import ErrorCode
from interlock.schemas.ids import new_token
from interlock.schemas.limits import CHECK_TIMEOUT, MAX_AGENT_DEPTH, MAX_PREVIEW_BYTES, check_size
from interlock.schemas.run import Call
from interlock.schemas.text import MASK, person_key, storable


class Concealed(NamedTuple):
    arguments: Any
    sealed: str | None = None
    secrets: tuple[Any, ...] = ()


def conceal(job: Job, tool_name: str, arguments: Any, *, salt: str | None = None) -> Concealed:
    """Masks secrets before arguments are stored. The salt keeps a digest from giving a short secret away."""
    tool = job.agent.tools.get(tool_name)
    if tool is None:
        # It may be a misspelling of a tool that takes a secret.
        return Concealed({} if job.agent.takes_secrets else job.scrub(arguments))
    found = find_secrets(tool.parameters, arguments) if tool.has_secrets else {}
    if tool.has_secrets and not isinstance(arguments, dict):
        return Concealed(MASK)
    masked = replaced(arguments, dict.fromkeys(found, MASK)) if found else arguments
    if tool.has_secrets and not tool.signature.fits(arguments):
        # The secret may be under a misspelt name, at any depth.
        known = tool.parameters.get("properties", {})
        masked = {k: MASK if k not in known or isinstance(v, dict | list) else v for k, v in masked.items()}
    masked = job.scrub(masked, *found.values())
    if not found and masked == arguments:
        return Concealed(arguments)
    sealed = job.services.vault.keep([salt or new_token(), arguments])
    return Concealed(masked, sealed, tuple(found.values()))


def reveal(job: Job, call: Call) -> tuple[str | None, Any]:
    """A call's salt and its real arguments."""
    salt, arguments = job.services.vault.open(call.sealed) if call.sealed else (None, call.arguments)
    return salt, arguments


async def examine(job: Job, call: Call) -> Finding:
    tool = job.agent.tools.get(call.tool)
    if tool is None:
        known = ", ".join(job.agent.tools) or "none"
        text = f"there is no tool named {call.tool!r:.100}. The tools are: {known}."
        return Finding(Denied("validation", ErrorCode.UNKNOWN_TOOL, text))
    secrets: dict[Any, Any] = {}
    try:
        salt, arguments = reveal(job, call)
        secrets = find_secrets(tool.parameters, arguments) if tool.has_secrets else {}
        try:
            if MASK in secrets.values():
                raise ValueError(f"{MASK} only stands for a secret; pass the value itself")
            bound = tool.signature.bind(arguments)
        except ValueError as error:
            text = job.scrub(f"{error}.", *secrets.values())
            return Finding(Denied("validation", ErrorCode.INVALID_ARGUMENTS, text))
        policy = await job.agent.policy_for(job.run.scope)
        if denial := _not_permitted(tool, policy):
            return Finding(denial)
        if isinstance(tool, SubAgent) and len(job.run.ancestors) >= MAX_AGENT_DEPTH:
            return Finding(Denied("budget", ErrorCode.TOO_LARGE, f"sub-agents nest {MAX_AGENT_DEPTH} deep at most."))
        return Finding(await _clear(job, call, tool, policy, bound.arguments, salt), bound)
    except Exception as error:
        text = job.scrub(f"a check on this call failed ({describe(error)}).", *secrets.values())
        return Finding(Denied("approval", ErrorCode.CHECK_FAILED, text))


def _not_permitted(tool: Tool, policy: Policy) -> Denied | None:
    effect = tool.effect or ToolEffect.READ
    denied = tool.name in policy.deny_tools or not tool.also_denied_as.isdisjoint(policy.deny_tools)
    if denied or (policy.allow_tools is not None and tool.name not in policy.allow_tools):
        return Denied("permissions", ErrorCode.PERMISSION_DENIED, f"the policy does not allow the tool {tool.name}.")
    if effect not in policy.allow_effects:
        text = f"{tool.name} has the effect '{effect}', which is not in the policy's allow_effects."
        return Denied("permissions", ErrorCode.PERMISSION_DENIED, text)
    if missing := tool.scopes.difference(policy.granted_scopes):
        text = f"{tool.name} needs scopes that are not granted: {', '.join(sorted(missing))}."
        return Denied("scope", ErrorCode.SCOPE_MISSING, text)
    return None


async def _clear(
    job: Job, call: Call, tool: Tool, policy: Policy, arguments: dict[str, Any], salt: str | None
) -> Ruling:
    own = tool.approval
    if callable(own):
        own = await _ask(own, arguments, ApprovalPolicy | None, "approval")
    if tool.always_confirms_alike:
        confirms = tool.needs_confirmation(arguments)
    else:
        confirms = await _ask(tool.needs_confirmation, arguments, bool, "requires_confirmation")
    needs_approval = confirms or own is not None or (tool.effect or ToolEffect.READ) in policy.approval_effects
    approval = own if isinstance(own, ApprovalPolicy) else await job.agent.approval_for(job.run.scope)

    found = find_secrets(tool.parameters, arguments) if tool.has_secrets else {}
    masked = replaced(arguments, dict.fromkeys(found, MASK)) if found else arguments
    shown = job.scrub(masked, *found.values())
    if needs_approval and shown != masked:
        # Otherwise a model could hide any argument from the approver by also passing it as a secret.
        text = "a secret's value also stands in an argument that the approver must see."
        return Denied("validation", ErrorCode.INVALID_ARGUMENTS, text)
    preview = await _preview(call, tool, arguments) if needs_approval else None
    if preview != (scrubbed := job.scrub(preview, *found.values())):
        preview = f"{scrubbed}\n(Text that matches a secret is hidden in this preview.)"
    exclusive = tool.exclusive and await _ask(tool.exclusive, arguments, str | int | None, "exclusive")
    return Cleared(
        arguments=shown,
        digest=digest(job.run.id, tool.identity, arguments, preview, salt),
        preview=preview,
        exclusive=None if exclusive is None else fingerprint(job.run.scope.tenant, str(exclusive)),
        terms=approval.terms,
        needs_approval=needs_approval,
        repeatable=tool.repeatable,
        cost=tool.cost,
        rate=_rate(job, tool),
        sub_agent=tool.agent.name if isinstance(tool, SubAgent) else None,
    )


async def _preview(call: Call, tool: Tool, arguments: dict[str, Any]) -> str | None:
    if call.replays and call.started is not None:
        return call.started.preview  # the call's own steps may have changed what it would show now
    if tool.preview is None:
        return None
    preview = storable(await _ask(tool.preview, arguments, str, "preview"))
    check_size("the preview", len(preview.encode()), MAX_PREVIEW_BYTES)
    return preview


def _rate(job: Job, tool: Tool) -> Rate | None:
    if tool.rate_limit is None:
        return None
    key = fingerprint(job.run.scope.tenant, person_key(job.run.scope.user or ""), tool.name)
    return Rate(key, tool.rate_limit.times, math.ceil(tool.rate_limit.seconds * 1000))


async def _ask(fn: Any, arguments: dict[str, Any], kind: Any, name: str) -> Any:
    """Calls one of a tool's functions on a copy, so that it cannot change what runs."""
    answer = await call_within(CHECK_TIMEOUT, fn, copy.deepcopy(arguments))
    if not isinstance(answer, kind):
        raise TypeError(f"the tool's {name} function returned {type(answer).__name__}")
    return answer
