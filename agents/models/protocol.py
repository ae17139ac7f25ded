"""What Interlock needs of a model."""

from collections.abc import Sequence
from functools import cache
from inspect import signature
from typing import Protocol, runtime_checkable

from interlock.schemas.messages import LLMResponse, Message, ToolSpec


@runtime_checkable
class LLM(Protocol):
    """Raise `ModelError(..., retryable=True)` for a failure that may pass. Any other exception fails the run.

    A model may also have `stream(messages, *, tools)`: an async iterator of text pieces, then one `LLMResponse`.
    If its methods take `output_schema`, they get the JSON Schema of an agent's `output_type`.
    """

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec]) -> LLMResponse: ...


@cache
def takes_output_schema(kind: type) -> bool:
    methods = [method for name in ("chat", "stream") if callable(method := getattr(kind, name, None))]
    return bool(methods) and all("output_schema" in signature(method).parameters for method in methods)
