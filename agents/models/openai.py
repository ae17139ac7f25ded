"""OpenAI's Chat Completions API, and the servers that imitate it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from interlock.models.openai_stream import CompletionAssembly
from interlock.models.openai_wire import read_completion, write_request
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

    def _sdk_client(self, **settings: Any) -> Any:
        return self._sdk.AsyncOpenAI(**settings)

    def _write(self, options: dict[str, Any], messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
        return write_request(options, messages, tools)

    def _read(self, body: dict[str, Any]) -> tuple[LLMResponse, Metered | None]:
        return read_completion(body)
