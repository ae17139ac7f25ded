"""A model that follows a script."""

from collections.abc import Iterable, Sequence
from typing import Any

from interlock.schemas.errors import ModelError
from interlock.schemas.ids import new_token
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec


class ScriptedLLM:
    """Gives reply k when the conversation holds k assistant messages. It has no state, so any process will do."""

    costs_nothing = True  # so an agent with `max_cost` can be tested with replies that have no usage

    def __init__(self, replies: Iterable[str | LLMResponse]) -> None:
        if isinstance(replies, str):
            raise TypeError("ScriptedLLM takes a list of replies")
        self.replies = [LLMResponse(content=reply) if isinstance(reply, str) else reply for reply in replies]

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()) -> LLMResponse:
        turn = sum(message.role == "assistant" for message in messages)
        if turn >= len(self.replies):
            raise ModelError(f"the script has {len(self.replies)} replies, and reply {turn + 1} was asked for")
        return self.replies[turn]

    @staticmethod
    def tool_call(name: str, arguments: dict[str, Any], call_id: str | None = None) -> LLMResponse:
        """A reply that calls one tool."""
        return LLMResponse(tool_calls=[ToolCall(call_id or f"call_{new_token()}", name, arguments)])
