"""A model with limits that all workers share."""

from collections.abc import Sequence

from interlock.agents.checks import check_number
from interlock.models.protocol import LLM
from interlock.schemas.messages import LLMResponse, Message, ToolSpec
from interlock.schemas.scope import check_name


class Limited:
    """Providers limit by key, so give every model that shares a key one `name` and limits. Calls over them wait."""

    def __init__(
        self, llm: LLM, *, name: str, max_concurrent: int | None = None, calls_per_minute: int | None = None
    ) -> None:
        if not isinstance(llm, LLM):
            raise TypeError(f"Limited takes a model, not {llm!r:.80}")
        check_name("Limited.name", name)
        check_number("Limited.max_concurrent", max_concurrent, whole=True)
        check_number("Limited.calls_per_minute", calls_per_minute, whole=True)
        if not name.isprintable() or (max_concurrent is None and calls_per_minute is None):
            raise ValueError("Limited needs a printable name, and max_concurrent or calls_per_minute")
        self.llm = llm
        self.name = name
        self.max_concurrent = max_concurrent
        self.calls_per_minute = calls_per_minute

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec]) -> LLMResponse:
        """Outside an agent's own turn no limit applies: it is the model actor that holds the permits."""
        return await self.llm.chat(messages, tools=tools)
