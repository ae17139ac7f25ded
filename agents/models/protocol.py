"""What Interlock needs of a model."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from interlock.schemas.messages import LLMResponse, Message, ToolSpec


@runtime_checkable
class LLM(Protocol):
    """Raise `ModelError(..., retryable=True)` for a failure that may pass. Any other exception fails the run.

    A model may also have `stream(messages, *, tools)`: an async iterator of text pieces, then one `LLMResponse`.
    """

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec]) -> LLMResponse: ...
