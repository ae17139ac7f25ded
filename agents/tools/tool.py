"""Tools: functions that a model may call, with what the gates need to know of them."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack, overload

from interlock.agents.callbacks import call_user
from interlock.agents.checks import check_callable, check_flag, check_number, names
from interlock.agents.policies import ApprovalPolicy, Policy, RateLimit, ToolEffect
from interlock.agents.tools.context import Context
from interlock.agents.tools.signature import Signature
from interlock.agents.values.secrets import has_secrets, without_secret_defaults
from interlock.schemas.calls import Offer
from interlock.schemas.codec import fingerprint
from interlock.schemas.errors import ErrorCode, SchemaError
from interlock.schemas.files import File
from interlock.schemas.limits import TOOL_TIMEOUT
from interlock.schemas.messages import ToolCall, ToolSpec
from interlock.schemas.scope import check_tool_name

Arguments = dict[str, Any]
OWN_GATE = "requires_confirmation"


@dataclass(frozen=True)
class ToolResponse:
    """A tool's result. The model reads `text` and `files`; `data` is JSON for hooks, events and the audit."""

    text: str = ""
    status: Literal["success", "partial", "error"] = "success"
    data: Any = None
    files: Sequence[File] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"ToolResponse.text must be text, not {type(self.text).__name__}")
        if self.status not in ("success", "partial", "error"):
            raise ValueError(f"ToolResponse.status must be success, partial or error, not {self.status!r}")


Middleware = Callable[[Callable[..., Awaitable[ToolResponse]], ToolCall, Context], Awaitable[ToolResponse]]


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    parameters: dict[str, Any] | None
    requires_confirmation: bool | Callable[..., Any]
    approval: ApprovalPolicy | Callable[..., Any] | None
    effect: str | None
    scopes: Collection[str]
    cost: float
    idempotent: bool | None
    interactive: bool
    timeout: float
    rate_limit: str | tuple[int, float] | None
    middleware: Sequence[Middleware]
    preview: Callable[..., Any] | None
    exclusive: Callable[..., Any] | None
    version: str | int | None


class Tool:
    """A function and its marks. A subclass may define `run` in place of passing `fn`."""

    # The names that an MCP server's tool had before it was renamed. `deny_tools` matches these too.
    also_denied_as: frozenset[str] = frozenset()
    # Who decides in place of the agent's approvers. Unlike `approval`, it makes no call wait.
    default_approval: ApprovalPolicy | None = None
    # What `requires_confirmation` stands for. Any but the tool's own is a blanket default, which a rule may lift.
    confirms_as = OWN_GATE
    # What else an MCP server lists of it, which a gateway passes on.
    listed_as: dict[str, Any] = {}  # noqa: RUF012

    def __init__(
        self,
        fn: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: dict[str, Any] | None = None,
        requires_confirmation: bool | Callable[..., Any] = False,
        approval: ApprovalPolicy | Callable[..., Any] | None = None,
        effect: str | None = None,
        scopes: Collection[str] = (),
        cost: float = 0,
        idempotent: bool | None = None,
        interactive: bool = False,
        timeout: float = TOOL_TIMEOUT,
        rate_limit: str | tuple[int, float] | None = None,
        middleware: Sequence[Middleware] = (),
        preview: Callable[..., Any] | None = None,
        exclusive: Callable[..., Any] | None = None,
        version: str | int | None = None,
    ) -> None:
        body = fn or getattr(self, "run", None)
        if not callable(body):
            raise TypeError(
                "a Tool needs a function, or a subclass with a `run` method; write @tool(name=...) for a name"
            )
        self.fn: Callable[..., Any] = body
        self.name = name or (getattr(fn, "__name__", "") if fn else type(self).__name__)
        try:
            check_tool_name(self.name)
        except ValueError as error:
            raise SchemaError(f"{error}; pass name=") from None
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise SchemaError(f"tool {self.name!r} is a generator, so a call would not run it; return its result")
        if isinstance(version, bool) or not isinstance(version, str | int | None):
            raise ValueError(f"tool {self.name!r}: version must be text or a whole number, not {version!r:.80}")
        self.edition = "" if version is None else f" {version}"
        self.identity = self.name + self.edition  # what an approval is bound to
        self.signature = Signature(self.name, body, parameters)
        self.parameters = self.signature.schema
        self.description = self.signature.description if description is None else description
        self.has_secrets = has_secrets(self.parameters)
        # Tells the workers of a rolling deploy apart.
        self.version = fingerprint(self.identity, without_secret_defaults(self.parameters))[:12]

        label = f"tool {self.name!r}: "
        if not callable(requires_confirmation):
            check_flag(label + "requires_confirmation", requires_confirmation)
        if not isinstance(approval, ApprovalPolicy):
            check_callable(label + "approval, unless an ApprovalPolicy,", approval)
        if idempotent is not None:
            check_flag(label + "idempotent", idempotent)
        check_number(label + "cost", cost, zero=True)
        check_number(label + "timeout", timeout)
        check_flag(label + "interactive", interactive)
        if not isinstance(middleware, Sequence) or not all(map(callable, middleware)):
            raise ValueError(f"{label}middleware must be a list of async functions")
        check_callable(label + "preview", preview)
        check_callable(label + "exclusive", exclusive)
        self.preview = preview
        self.exclusive = exclusive
        self.interactive = interactive
        self.middleware = tuple(middleware)
        self.rate_limit = None if rate_limit is None else RateLimit.parse(label + "rate_limit", rate_limit)
        self.requires_confirmation = requires_confirmation
        self.approval = approval
        self.effect = None if effect is None else ToolEffect.parse(label + "effect", effect)
        self.scopes = frozenset(names(label + "scopes", scopes))
        self.cost = cost or 0
        self.idempotent = idempotent
        self.timeout = timeout or TOOL_TIMEOUT

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, without_secret_defaults(self.parameters))

    @property
    def asks_for(self) -> str:
        """Whose questions the tool passes on, if they are not its own."""
        return ""

    @property
    def repeatable(self) -> bool:
        """Whether it may start again after a crash without a person's say. An unmarked tool may not."""
        return self.effect is ToolEffect.READ if self.idempotent is None else self.idempotent

    @property
    def always_confirms_alike(self) -> bool:
        return not callable(self.confirmation_gate)

    @property
    def has_fixed_gates(self) -> bool:
        """True when a call's gates need none of the tool's own functions, and nothing that other runs share."""
        shares = self.rate_limit or self.exclusive
        return self.always_confirms_alike and not (callable(self.approval) or self.preview or shares)

    @property
    def confirmation_gate(self) -> bool | Callable[..., Any]:
        overridden = getattr(self.needs_confirmation, "__func__", None) is not Tool.needs_confirmation
        return self.needs_confirmation if overridden else self.requires_confirmation

    def objection_of(self, policy: Policy) -> tuple[str, ErrorCode, str] | None:
        """The gate that the policy closes to this tool, with its code and reason."""
        return objection_to(self, policy)

    def needs_confirmation(self, parameters: Arguments) -> Any:
        """Whether a call with these final arguments waits for a person. Anything but a bool denies the call."""
        asks = self.requires_confirmation
        return asks(parameters) if callable(asks) else asks

    async def invoke(self, values: Arguments, context: Context) -> Any:
        if self.signature.context_parameter:
            values = values | {self.signature.context_parameter: context}
        return await call_user(self.fn, **values)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the function directly, past every gate, as a unit test would."""
        return self.fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


def objection_to(tool: Tool | Offer, policy: Policy) -> tuple[str, ErrorCode, str] | None:
    effect = tool.effect or ToolEffect.READ
    denied = tool.name in policy.deny_tools or not tool.also_denied_as.isdisjoint(policy.deny_tools)
    if denied or (policy.allow_tools is not None and tool.name not in policy.allow_tools):
        return "permissions", ErrorCode.PERMISSION_DENIED, f"the policy does not allow the tool {tool.name}."
    if effect not in policy.allow_effects:
        text = f"{tool.name} has the effect '{effect}', which is not in the policy's allow_effects."
        return "permissions", ErrorCode.PERMISSION_DENIED, text
    if missing := tool.scopes.difference(policy.granted_scopes):
        text = f"{tool.name} needs scopes that are not granted: {', '.join(sorted(missing))}."
        return "scope", ErrorCode.SCOPE_MISSING, text
    return None


@overload
def tool(fn: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(fn: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a `Tool` of a sync or async function. Its schema comes from the annotations and the docstring."""
    return (lambda fn: Tool(fn, **options)) if fn is None else Tool(fn, **options)
