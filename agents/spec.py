"""An agent's declaration: all that a worker needs in order to serve it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from typing import Any, Literal, Self, TypeVar, Unpack

from interlock.agents.by_scope import ByScope, is_by_scope, value_for
from interlock.agents.checks import check_callable, check_flag, check_number, each, names, one
from interlock.agents.guardrail import Guardrail
from interlock.agents.hooks import Hook, overridden_methods
from interlock.agents.mcp.declaration import MCPTools
from interlock.agents.mcp.naming import ToolNames
from interlock.agents.output_type import OutputType
from interlock.agents.policies import ApprovalPolicy, Policy, RunPolicy
from interlock.agents.relatives import Handoff, SubAgent
from interlock.agents.toolbox import Toolbox
from interlock.agents.tools.tool import Tool, ToolOptions
from interlock.models.protocol import LLM
from interlock.schemas.messages import Message, ToolCall
from interlock.schemas.requests import PendingAction
from interlock.schemas.scope import Scope, check_agent_name

T = TypeVar("T")

DEFAULT_POLICY = Policy()
BREAKPOINT_STAGES = ("guardrail", "model", "tool")
_EMPTY = {"system_prompt": "", "run_policy": RunPolicy()}


class AgentSpec:
    """A setting that is in `by_scope` is empty here, and has its value in a copy that is made `with_settings`."""

    asks_by_default = False
    has_model = True
    beside_secrets = False
    first: "AgentSpec | None" = None  # after a handoff, the agent to which the run was submitted
    input_guardrails: tuple[Guardrail, ...]
    output_guardrails: tuple[Guardrail, ...]
    tool_result_guardrails: tuple[Guardrail, ...]

    def __init__(
        self,
        name: str,
        llm: LLM | ByScope,
        system_prompt: str | ByScope | None = None,
        *,
        tools: Iterable[Tool | MCPTools] | ByScope = (),
        handoffs: Iterable["AgentSpec | Handoff | str"] = (),
        sub_agents: Iterable["AgentSpec"] = (),
        input_guardrails: Iterable[Guardrail] | ByScope = (),
        output_guardrails: Iterable[Guardrail] | ByScope = (),
        tool_result_guardrails: Iterable[Guardrail] | ByScope = (),
        allow_unchecked_files: bool = False,
        output_type: Any = None,
        hooks: Iterable[Hook] = (),
        policy: Policy | ByScope = DEFAULT_POLICY,
        run_policy: RunPolicy | ByScope = RunPolicy(),  # noqa: B008
        approval: ApprovalPolicy | ByScope = ApprovalPolicy(),  # noqa: B008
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
        check_flag("Agent.allow_unchecked_files", allow_unchecked_files)
        self.allow_unchecked_files = allow_unchecked_files
        self.typed_output = None if output_type in (None, str) else OutputType(output_type)
        self.handoffs = tuple(map(self._handoff, each("handoffs", handoffs, object)))
        self.sub_agents: tuple[AgentSpec, ...] = each("sub_agents", sub_agents, AgentSpec)
        settings = {
            "system_prompt": system_prompt,
            "tools": tools,
            "input_guardrails": input_guardrails,
            "output_guardrails": output_guardrails,
            "tool_result_guardrails": tool_result_guardrails,
            "run_policy": run_policy,
        }
        self.by_scope: dict[str, Any] = {k: v for k, v in settings.items() if is_by_scope(f"Agent.{k}", v)}
        self._set({k: _EMPTY.get(k, ()) if k in self.by_scope else v for k, v in settings.items()})
        self.tools_vary = "tools" in self.by_scope or any(server.headers_for for server in self.mcp_servers)
        self.varies = self.tools_vary or bool(self.by_scope)
        self.hooks = overridden_methods(each("hooks", hooks, Hook))
        self.confirm = confirm
        self.hitl_hook = hitl_hook
        self.interrupt_before = self._breakpoints("Agent.interrupt_before", interrupt_before)
        self.interrupt_after = self._breakpoints("Agent.interrupt_after", interrupt_after)
        self.on_busy = on_busy
        self.history_window = history_window
        self.max_context_tokens = max_context_tokens
        self.history = history
        self.policy = _fixed_or_function("policy", policy, Policy)
        self.approval = _fixed_or_function("approval", approval, ApprovalPolicy)
        self.scope = one("scope", scope or Scope(), Scope)
        self.max_turns = max_turns
        # Whether a call can pass the gates and start without any of the agent's own functions being asked.
        asks = callable(self.policy) or callable(self.approval) or self.run_policy.cancel or self.varies
        self.has_fixed_gates = not (asks or "before_tool" in self.hooks)

    def _set(self, settings: Mapping[str, Any]) -> None:
        typed = self.typed_output
        for name, value in settings.items():
            if name == "system_prompt":
                prompt = one(name, "" if value is None else value, str)
                self.system_prompt = f"{prompt}\n\n{typed.instruction}".lstrip() if typed else prompt
            elif name == "tools":
                listed = each(name, value, object)
                if any(isinstance(tool, Handoff) for tool in listed):
                    raise TypeError("a handoff goes into Agent(handoffs=[...])")
                self.toolbox = Toolbox((*listed, *self.handoffs))
            elif name == "run_policy":
                self.run_policy = one(name, value, RunPolicy)
            else:
                checks = each(name, value, Guardrail, "; wrap a function in CallableGuardrail")
                setattr(self, name, (*checks, typed) if typed and name == "output_guardrails" else checks)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Raises `TypeError` or `ValueError`, as declaring them would."""
        view = copy.copy(self)
        view._set(settings)
        return view

    def taking_over_from(self, first: "AgentSpec") -> Self:
        """Under the limits, input guardrails and hooks of the agent to which the run was submitted."""
        view = copy.copy(self)
        view.first, view.max_turns = first, min(self.max_turns, first.max_turns)
        view.input_guardrails = _joined(first.input_guardrails, self.input_guardrails)
        view.hooks = {
            event: [*_joined(first.hooks.get(event, ()), self.hooks.get(event, ()))]
            for event in {*first.hooks, *self.hooks}
        }
        view.beside_secrets |= first.takes_secrets
        view.has_fixed_gates &= first.has_fixed_gates
        return view

    @property
    def tools(self) -> dict[str, Tool]:
        return self.toolbox.tools

    @property
    def own_tools(self) -> dict[str, Tool]:
        return self.toolbox.own

    @property
    def mcp_servers(self) -> tuple[MCPTools, ...]:
        return self.toolbox.servers

    @property
    def takes_secrets(self) -> bool:
        """A model may call a tool that it has only seen in the conversation, so a handoff's other side counts too."""
        return self.toolbox.takes_secrets or self.beside_secrets

    def lets_files_past(self, guardrails: Collection[Guardrail]) -> bool:
        """Guardrails read only text."""
        return self.allow_unchecked_files or not guardrails

    @property
    def takes_files(self) -> bool:
        """In its input. After a handoff, each of the two agents answers for its own guardrails."""
        first = self.first
        if first is None:
            return self.lets_files_past(self.input_guardrails)
        return first.takes_files and self.lets_files_past(self.input_guardrails[len(first.input_guardrails) :])

    def as_tool(self, description: str, **options: Unpack[ToolOptions]) -> Tool:  # type: ignore[misc]
        """Makes this agent a sub-agent. Each call is a child run, on the budget of the run that makes it."""
        return SubAgent(self, **{"description": description} | options)

    def as_handoff(self, description: str, **options: Unpack[ToolOptions]) -> Handoff:  # type: ignore[misc]
        """For another agent's `handoffs`: tells its model when to hand over. It takes a tool's gates too."""
        return Handoff(self, **{"description": description} | options)

    def _handoff(self, given: object) -> Handoff:
        if not isinstance(given, AgentSpec | Handoff | str):
            raise TypeError(f"Agent.handoffs takes agents or their names, not {given!r:.80}")
        handoff = given if isinstance(given, Handoff) else Handoff(given)
        if handoff.to == self.name:
            raise ValueError(f"{self.name} cannot hand off to itself")
        return handoff

    def _breakpoints(self, field: str, given: Collection[str]) -> Container[str]:
        known, given = [*BREAKPOINT_STAGES, *self.tools], names(field, given)
        if unknown := [name for name in given if name not in known]:
            if self.mcp_servers or self.tools_vary:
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

    has_model = False

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, _no_model, **options)
        if self.varies:
            raise TypeError(
                f"{name} serves every scope the same tools, guardrails and MCP headers, so takes no function"
            )

    @abstractmethod
    def call_in(self, text: str) -> ToolCall:
        """Raises `ValueError` if the input is no such thing."""


def _no_model(scope: Scope) -> None:
    raise TypeError("this agent has no model")


async def _resolved(fn: Any, kind: type[T], scope: Scope) -> T:
    value = await value_for(scope, fn)
    if not isinstance(value, kind):
        raise TypeError(f"the agent's function returned {type(value).__name__}, not {kind.__name__}")
    return value


def _joined(earlier: Collection[T], later: Iterable[T]) -> tuple[T, ...]:
    return (*earlier, *(item for item in later if item not in earlier))


def _fixed_or_function(field: str, value: Any, kind: Any) -> Any:
    is_function = callable(value) and not isinstance(value, type)
    return value if is_function else one(field, value, kind, ", or a function of the scope that returns one")
