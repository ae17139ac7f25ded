"""An agent's declaration: all that a worker needs in order to serve it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable
from typing import Any, Literal, TypeVar, Unpack

from interlock.agents.callbacks import call_within
from interlock.agents.checks import check_callable, check_flag, check_number, names
from interlock.agents.guardrail import Guardrail
from interlock.agents.hooks import Hook, overridden_methods
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.naming import ToolNames
from interlock.agents.output_type import OutputType
from interlock.agents.policies import ApprovalPolicy, Policy, RunPolicy
from interlock.agents.tools.tool import Tool, ToolOptions
from interlock.models.protocol import LLM
from interlock.schemas.limits import CHECK_TIMEOUT
from interlock.schemas.messages import Message, ToolCall, ToolSpec
from interlock.schemas.requests import PendingAction
from interlock.schemas.scope import Scope, check_agent_name

T = TypeVar("T")

DEFAULT_POLICY = Policy()
BREAKPOINT_STAGES = ("guardrail", "model", "tool")


class AgentSpec:
    asks_by_default = False

    def __init__(
        self,
        name: str,
        llm: LLM | Callable[[Scope], Any],
        system_prompt: str | None = None,
        *,
        tools: Iterable[Tool | MCPTools] = (),
        input_guardrails: Iterable[Guardrail] = (),
        output_guardrails: Iterable[Guardrail] = (),
        tool_result_guardrails: Iterable[Guardrail] = (),
        allow_unchecked_files: bool = False,
        output_type: Any = None,
        hooks: Iterable[Hook] = (),
        policy: Policy | Callable[[Scope], Any] = DEFAULT_POLICY,
        run_policy: RunPolicy = RunPolicy(),  # noqa: B008
        approval: ApprovalPolicy | Callable[[Scope], Any] = ApprovalPolicy(),  # noqa: B008
        scope: Scope | None = None,
        confirm: Callable[[Tool, dict[str, Any]], Any] | None = None,
        hitl_hook: Callable[[PendingAction], Any] | None = None,
        interrupt_before: Collection[str] = (),
        interrupt_after: Collection[str] = (),
        max_turns: int = 25,
        on_busy: Literal["enqueue", "reject", "interrupt"] = "enqueue",
        history_window: int | None = None,
        max_context_tokens: int | None = None,
        history: Callable[[list[Message]], Any] | None = None,
    ) -> None:
        check_agent_name(name)
        check_number("Agent.max_turns", max_turns or 0, whole=True)
        check_number("Agent.history_window", history_window, whole=True, zero=True)
        check_number("Agent.max_context_tokens", max_context_tokens, whole=True)
        check_callable("Agent.history", history)
        check_callable("Agent.confirm", confirm)
        check_callable("Agent.hitl_hook", hitl_hook)
        if on_busy not in ("enqueue", "reject", "interrupt"):
            raise ValueError(f"Agent.on_busy must be enqueue, reject or interrupt, not {on_busy!r}")
        self.name = name
        self.llm = _fixed_or_function("llm", llm, LLM)
        self.system_prompt = _one("system_prompt", system_prompt or "", str)
        listed = _each("tools", tools, object)
        self.mcp_servers = tuple(dict.fromkeys(each for each in listed if isinstance(each, MCPTools)))
        self.own_tools: dict[str, Tool] = {}
        own = [each for each in listed if not isinstance(each, MCPTools)]
        for tool in _each("tools", own, Tool, "; decorate a function with @tool"):
            if self.own_tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Agent.tools has two tools named {tool.name!r}")
        self._specs: dict[Tool, ToolSpec] = {}
        self.takes_secrets = False
        self.offer(())
        self.tool_versions = {tool.version for tool in own} | {server.identity for server in self.mcp_servers}
        wrap = "; wrap a function in CallableGuardrail"
        self.input_guardrails = _each("input_guardrails", input_guardrails, Guardrail, wrap)
        self.output_guardrails = _each("output_guardrails", output_guardrails, Guardrail, wrap)
        self.tool_result_guardrails = _each("tool_result_guardrails", tool_result_guardrails, Guardrail, wrap)
        check_flag("Agent.allow_unchecked_files", allow_unchecked_files)
        self.allow_unchecked_files = allow_unchecked_files
        self.typed_output = None if output_type in (None, str) else OutputType(output_type)
        if self.typed_output is not None:
            self.output_guardrails += (self.typed_output,)
            self.system_prompt = f"{self.system_prompt}\n\n{self.typed_output.instruction}".lstrip()
        self.hooks = overridden_methods(_each("hooks", hooks, Hook))
        self.confirm = confirm
        self.hitl_hook = hitl_hook
        self.interrupt_before = self._breakpoints("Agent.interrupt_before", interrupt_before)
        self.interrupt_after = self._breakpoints("Agent.interrupt_after", interrupt_after)
        self.on_busy = on_busy
        self.history_window = history_window
        self.max_context_tokens = max_context_tokens
        self.history = history
        self.policy = _fixed_or_function("policy", policy, Policy)
        self.run_policy = _one("run_policy", run_policy, RunPolicy)
        self.approval = _fixed_or_function("approval", approval, ApprovalPolicy)
        self.scope = _one("scope", scope or Scope(), Scope)
        self.max_turns = max_turns
        # Whether a call can pass the gates and start without any of the agent's own functions being asked.
        asks = callable(self.policy) or callable(self.approval) or run_policy.cancel or "before_tool" in self.hooks
        self.has_fixed_gates = not asks

    def offer(self, discovered: Iterable[Tool]) -> None:
        """Sets the tools: the agent's own, and those that a worker has found on its MCP servers."""
        self.tools: dict[str, Tool] = self.own_tools | {tool.name: tool for tool in discovered}
        self._specs = {tool: self._specs.get(tool) or tool.spec for tool in self.tools.values()}
        self._last_offered: tuple[Policy | None, tuple[ToolSpec, ...]] = None, ()
        # Never taken back: a model may still call a tool that its server has just dropped.
        self.takes_secrets |= any(tool.has_secrets for tool in self.tools.values())

    def specs_under(self, policy: Policy) -> tuple[ToolSpec, ...]:
        last, specs = self._last_offered
        if last is not policy:
            specs = tuple(spec for tool, spec in self._specs.items() if tool.objection_of(policy) is None)
            self._last_offered = policy, specs
        return specs

    def lets_files_past(self, guardrails: Collection[Guardrail]) -> bool:
        """Guardrails read only text."""
        return self.allow_unchecked_files or not guardrails

    def has_version(self, version: str) -> bool:
        """A call that was stored without a version is anyone's."""
        return not version or version in self.tool_versions

    def as_tool(self, description: str, **options: Unpack[ToolOptions]) -> Tool:  # type: ignore[misc]
        """Makes this agent a sub-agent. Each call is a child run, on the budget of the run that makes it."""
        return SubAgent(self, **{"name": re.sub(r"[^\w-]", "_", self.name), "description": description} | options)

    def _breakpoints(self, field: str, given: Collection[str]) -> Container[str]:
        known, given = [*BREAKPOINT_STAGES, *self.tools], names(field, given)
        if unknown := [name for name in given if name not in known]:
            if self.mcp_servers:
                return ToolNames(given, self.mcp_servers, known)
            raise ValueError(f"{field} names {', '.join(unknown)}; it takes a stage or a tool: {', '.join(known)}")
        return frozenset(given)

    async def llm_for(self, scope: Scope) -> LLM:
        # Checking against a protocol is slow, and this runs at every turn.
        return self.llm if hasattr(self.llm, "chat") else await _resolved(self.llm, LLM, scope)  # type: ignore[type-abstract]

    async def policy_for(self, scope: Scope) -> Policy:
        return self.policy if isinstance(self.policy, Policy) else await _resolved(self.policy, Policy, scope)

    async def approval_for(self, scope: Scope) -> ApprovalPolicy:
        if isinstance(self.approval, ApprovalPolicy):
            return self.approval
        return await _resolved(self.approval, ApprovalPolicy, scope)


class Modelless(AgentSpec, ABC):
    """Each of its runs is one call, which its input names."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, _no_model, **options)

    @abstractmethod
    def call_in(self, text: str) -> ToolCall:
        """Raises `ValueError` if the input is no such thing."""


def _no_model(scope: Scope) -> None:
    raise TypeError("this agent has no model")


class SubAgent(Tool):
    """Its function never runs: it only gives the tool its schema."""

    def __init__(self, agent: AgentSpec, **options: Any) -> None:
        super().__init__(_delegate, **options)
        self.agent = agent
        if self.middleware or self.exclusive:
            raise ValueError("a sub-agent takes neither middleware nor exclusive; put them on its own tools")

    @property
    def has_fixed_gates(self) -> bool:
        return False


def _delegate(input: str) -> None:
    """Hands a task to another agent.

    Args:
        input: The task, with everything needed to do it.
    """
    raise TypeError("a sub-agent runs only as a call of another agent; to run it alone, use its own `run`")


def with_sub_agents(agents: Iterable[AgentSpec]) -> dict[str, AgentSpec]:
    """The agents and all below them, by name."""
    found: dict[str, AgentSpec] = {}
    waiting = list(agents)
    for agent in waiting:
        if agent.name not in found:
            waiting += [tool.agent for tool in agent.tools.values() if isinstance(tool, SubAgent)]
        if found.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"there are two agents named {agent.name!r}")
    return found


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
