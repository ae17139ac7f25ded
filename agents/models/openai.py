"""OpenAI's Chat Completions API, and the servers that imitate it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from interlock.models.openai_stream import CompletionAssembly
from interlock.models.openai_wire import read_completion, read_usage, write_request
from interlock.models.remote import RemoteModel
from interlock.models.wire import InlineArguments


class OpenAIChat(RemoteModel):
    """A model behind the Chat Completions API. Other keywords, such as `temperature`, are fields of every request."""

    provider = "openai"
    _default_url = "https://api.openai.com/v1"
    _path = "/chat/completions"
    _stream_fields: ClassVar[Mapping[str, Any]] = {"stream": True, "stream_options": {"include_usage": True}}
    _assembly = CompletionAssembly
    _inline_arguments = InlineArguments("arguments")
    _write = staticmethod(write_request)
    _read = staticmethod(read_completion)
    _read_usage = staticmethod(read_usage)

    def _sdk_client(self, **settings: Any) -> Any:
        return self._sdk.AsyncOpenAI(**settings)
