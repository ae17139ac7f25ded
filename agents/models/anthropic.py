"""Anthropic's Messages API, and the servers that imitate it."""

import re

from interlock.models.endpoint import Provider
from interlock.models.formats import messages, plain_text
from interlock.models.formats.arguments import InlineArguments
from interlock.models.formats.common import Format
from interlock.models.formats.messages_stream import MessageAssembly
from interlock.models.prompt import Json
from interlock.models.remote import RemoteModel


class Anthropic(RemoteModel):
    """A model behind the Messages API. Other keywords, such as `max_tokens`, are fields of every request."""

    _provider = Provider(
        "anthropic",
        "https://api.anthropic.com",
        "/anthropic",
        version_path="/v1",
        headers={"anthropic-version": "2026-10-21"},
    )
    _format = Format(
        "/messages",
        messages.write_request,
        messages.read_message,
        messages.read_usage,
        MessageAssembly,
        InlineArguments("input"),
        plain_text.OF_MESSAGES,
    )
    _valid_id = re.compile(r"[a-zA-Z0-9_-]{1,64}")

    def _default_options(self) -> Json:
        return {"cache_control": {"type": "ephemeral"}}
