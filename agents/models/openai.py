"""OpenAI's Chat Completions API, and the servers that imitate it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from interlock.models.arguments import InlineArguments
from interlock.models.openai_stream import CompletionAssembly
from interlock.models.openai_wire import read_completion, read_usage, write_request
from interlock.models.prices import Metered
from interlock.models.remote import RemoteModel
from interlock.schemas.messages import LLMResponse, Message, ToolSpec


class OpenAIChat(RemoteModel):
    """A model behind the Chat Completions API. Other keywords, such as `temperature`, are fields of every request."""

    provider = "openai"
    _default_url = "https://api.openai.com/v1"
    _path = "/chat/completions"
    _stream_fields: ClassVar[Mapping[str, Any]] = {"stream": True, "stream_options": {"include_usage": True}}
    _assembly = CompletionAssembly
    _inline_arguments = InlineArguments("arguments")

    def _sdk_client(self, **settings: Any) -> Any:
        return self._sdk.AsyncOpenAI(**settings)

    def _write(self, options: dict[str, Any], messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
        return write_request(options, messages, tools)

    def _read(self, body: dict[str, Any]) -> LLMResponse:
        return read_completion(body)

    def _read_usage(self, body: dict[str, Any]) -> Metered:
        return read_usage(body)
