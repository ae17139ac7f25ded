"""Anthropic's Messages API, and the servers that imitate it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from interlock.models.anthropic_stream import MessageAssembly
from interlock.models.anthropic_wire import read_message, read_usage, write_request
from interlock.models.remote import RemoteModel
from interlock.models.wire import InlineArguments


class Anthropic(RemoteModel):
    """A model behind the Messages API. Other keywords, such as `max_tokens`, are fields of every request."""

    provider = "anthropic"
    _default_url = "https://api.anthropic.com"
    _path = "/v1/messages"
    _stream_fields: ClassVar[Mapping[str, Any]] = {"stream": True}
    _assembly = MessageAssembly
    _inline_arguments = InlineArguments("input")
    _write = staticmethod(write_request)
    _read = staticmethod(read_message)
    _read_usage = staticmethod(read_usage)

    def _root(self, base_url: str) -> str:
        # A server that has both APIs is usually known by its OpenAI address.
        return super()._root(base_url).removesuffix("/v1")

    def _sdk_client(self, **settings: Any) -> Any:
        # The run traces its model calls; the SDK's own spans would count each twice.
        return self._sdk.AsyncAnthropic(**settings, open_telemetry=False)
