"""An agent's declaration: all that a worker needs in order to serve it."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from interlock.agents.callbacks import call_within
from interlock.agents.checks import check_number
from interlock.agents.guardrail import Guardrail
from interlock.agents.policies import ApprovalPolicy, Policy, RunPolicy
from interlock.agents.tool import Tool
from interlock.models.protocol import LLM
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.scope import Scope, check_agent_name

T = TypeVar("T")


class AgentSpec:
    def __init__(
        self,
        name: str,
        llm: LLM | Callable[[Scope], Any],
        system_prompt: str | None = None,
        *,
        tools: Iterable[Tool] = (),
        input_guardrails: Iterable[Guardrail] = (),
        output_guardrails: Iterable[Guardrail] = (),
        policy: Policy | Callable[[Scope], Any] = Policy(),  # noqa: B008
        run_policy: RunPolicy = RunPolicy(),  # noqa: B008
        approval: ApprovalPolicy | Callable[[Scope], Any] = ApprovalPolicy(),  # noqa: B008
        scope: Scope | None = None,
        max_turns: int = 25,
    ) -> None:
        check_agent_name(name)
        check_number("Agent.max_turns", max_turns or 0, whole=True)
        self.name = name
        self.llm = _fixed_or_function("llm", llm, LLM)
        self.system_prompt = _one("system_prompt", system_prompt or "", str)
        self.tools: dict[str, Tool] = {}
        for tool in _each("tools", tools, Tool, "; decorate a function with @tool"):
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Agent.tools has two tools named {tool.name!r}")
        wrap = "; wrap a function in CallableGuardrail"
        self.input_guardrails = _each("input_guardrails", input_guardrails, Guardrail, wrap)
        self.output_guardrails = _each("output_guardrails", output_guardrails, Guardrail, wrap)
        self.policy = _fixed_or_function("policy", policy, Policy)
        self.run_policy = _one("run_policy", run_policy, RunPolicy)
        self.approval = _fixed_or_function("approval", approval, ApprovalPolicy)
        self.scope = _one("scope", scope or Scope(), Scope)
        self.max_turns = max_turns
        self.tool_specs = tuple(tool.spec for tool in self.tools.values())
        self.takes_secrets = any(tool.has_secrets for tool in self.tools.values())

    async def llm_for(self, scope: Scope) -> LLM:
        # Checking against a protocol is slow, and this runs at every turn.
        return self.llm if hasattr(self.llm, "chat") else await _resolved(self.llm, LLM, scope)  # type: ignore[type-abstract]

    async def policy_for(self, scope: Scope) -> Policy:
        return self.policy if isinstance(self.policy, Policy) else await _resolved(self.policy, Policy, scope)

    async def approval_for(self, scope: Scope) -> ApprovalPolicy:
        if isinstance(self.approval, ApprovalPolicy):
            return self.approval
        return await _resolved(self.approval, ApprovalPolicy, scope)


async def _resolved(fn: Any, kind: type[T], scope: Scope) -> T:
    value = await call_within(CHECK_TIMEOUT, fn, scope)
    if not isinstance(value, kind):
        raise TypeError(f"the agent's function returned {type(value).__name__}, not {kind.__name__}")
    return value


def _one(field: str, value: object, kind: type[T], hint: str = "") -> T:
    if not isinstance(value, kind):
        raise TypeError(f"Agent.{field} takes {kind.__name__}, not {value!r:.80}{hint}")
    return value


def _each(field: str, values: object, kind: Any, hint: str = "") -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"Agent.{field} takes a list, not {values!r:.80}")
    return tuple(_one(field, value, kind, hint) for value in values)


def _fixed_or_function(field: str, value: Any, kind: Any) -> Any:
    is_function = callable(value) and not isinstance(value, type)
    return value if is_function else _one(field, value, kind, ", or a function of the scope that returns one")
