"""What is said to a model and what it says back."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Struct, frozen=True):
    """A call that the model asks for. `arguments` is the raw text when that was not a JSON object."""

    id: str
    name: str
    arguments: Any


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a conversation. `opaque` holds a provider's own fields, which go back to it unchanged."""

    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    opaque: dict[str, Any] | None = None


class Usage(Struct, frozen=True, kw_only=True):
    """What one model call used. `input_tokens` includes `cached_tokens`; `cost` is None when it is not known."""

    total_tokens: int = 0
    cost: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


class LLMResponse(Struct, frozen=True, kw_only=True):
    """A model's reply. With `truncated` it stopped at its token limit, and none of its calls is run."""

    content: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    opaque: dict[str, Any] | None = None
    truncated: bool = False


class Screening(NamedTuple):
    """What a list of guardrails made of a text. `tripped` names the one that failed it."""

    text: str
    rewritten_by: tuple[str, ...] = ()
    tripped: str | None = None
    message: str = ""
    retry: bool = False
