"""Anthropic's Messages API, and the servers that imitate it."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from interlock.models.anthropic_stream import MessageAssembly
from interlock.models.anthropic_wire import read_message, read_usage, write_request
from interlock.models.arguments import InlineArguments
from interlock.models.prices import Metered
from interlock.models.remote import RemoteModel
from interlock.schemas.messages import LLMResponse, Message, ToolSpec


class Anthropic(RemoteModel):
    """A model behind the Messages API. Other keywords, such as `max_tokens`, are fields of every request."""

    provider = "anthropic"
    _default_url = "https://api.anthropic.com"
    _path = "/v1/messages"
    _stream_fields: ClassVar[Mapping[str, Any]] = {"stream": True}
    _assembly = MessageAssembly
    _inline_arguments = InlineArguments("input")

    def _root(self, base_url: str) -> str:
        # A server that has both APIs is usually known by its OpenAI address.
        return super()._root(base_url).removesuffix("/v1")

    def _sdk_client(self, **settings: Any) -> Any:
        # The run traces its model calls; the SDK's own spans would count each twice.
        return self._sdk.AsyncAnthropic(**settings, open_telemetry=False)

    def _write(self, options: dict[str, Any], messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
        return write_request(options, messages, tools)

    def _read(self, body: dict[str, Any]) -> LLMResponse:
        return read_message(body)

    def _read_usage(self, body: dict[str, Any]) -> Metered:
        return read_usage(body)
