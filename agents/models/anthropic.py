"""Anthropic's Messages API, and the servers that imitate it."""

import re
from typing import Any

from interlock.models.endpoint import Provider
from interlock.models.formats import messages
from interlock.models.formats.arguments import InlineArguments
from interlock.models.formats.common import Format
from interlock.models.formats.messages_stream import MessageAssembly
from interlock.models.prompt import Json
from interlock.models.remote import RemoteModel


def _client(sdk: Any, **settings: Any) -> Any:
    # The run traces its model calls; the SDK's own spans would count each twice.
    return sdk.AsyncAnthropic(**settings, open_telemetry=False)


class Anthropic(RemoteModel):
    """A model behind the Messages API. Other keywords, such as `max_tokens`, are fields of every request."""

    _provider = Provider("anthropic", "https://api.anthropic.com", _client, "/anthropic", version_path="/v1")
    _format = Format(
        "/messages",
        messages.write_request,
        messages.read_message,
        messages.read_usage,
        MessageAssembly,
        InlineArguments("input"),
    )
    _valid_id = re.compile(r"[a-zA-Z0-9_-]{1,64}")

    def _default_options(self) -> Json:
        return {"cache_control": {"type": "ephemeral"}}
