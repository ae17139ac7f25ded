"""A model made of a function."""

from collections.abc import Callable, Sequence
from typing import Any

from interlock.agents.callbacks import call_user
from interlock.schemas.messages import LLMResponse, Message, ToolSpec


class FunctionLLM:
    """A rule-based planner. `fn(messages)` is sync or async, and returns text or an `LLMResponse`."""

    costs_nothing = True  # unless a reply's usage says otherwise

    def __init__(self, fn: Callable[[list[Message]], Any]) -> None:
        if not callable(fn):
            raise ValueError(f"FunctionLLM needs a function, not {fn!r}")
        self._fn = fn

    async def chat(self, messages: Sequence[Message], *, tools: Sequence[ToolSpec] = ()) -> LLMResponse:
        reply = await call_user(self._fn, list(messages))
        if isinstance(reply, str):
            return LLMResponse(content=reply)
        if not isinstance(reply, LLMResponse):
            raise TypeError(f"a FunctionLLM must return text or an LLMResponse, not {type(reply).__name__}")
        return reply
