"""OpenAI's two APIs, and the servers that imitate them."""

import re

from interlock.models.endpoint import Provider
from interlock.models.formats import chat, plain_text, responses
from interlock.models.formats.arguments import InlineArguments
from interlock.models.formats.chat_stream import CompletionAssembly
from interlock.models.formats.common import Format
from interlock.models.formats.responses_stream import ResponseAssembly
from interlock.models.prompt import Json
from interlock.models.quirks.failures import WANTS_RESPONSES, Rejection
from interlock.models.remote import RemoteModel

_OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    "/openai/v1",
    from_environment={"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
)
_ARGUMENTS = InlineArguments("arguments")


class OpenAIResponses(RemoteModel):
    """A model behind the Responses API, where OpenAI's own models take tools. It takes what `OpenAIChat` does."""

    _provider = _OPENAI
    _format = Format(
        "/responses",
        responses.write_request,
        responses.read_response,
        responses.read_usage,
        ResponseAssembly,
        _ARGUMENTS,
        plain_text.OF_RESPONSES,
    )
    _valid_id = re.compile(r"[!-~]{1,64}")

    def _default_options(self) -> Json:
        return {"include": ["reasoning.encrypted_content"]}


class OpenAIChat(RemoteModel):
    """A model behind the Chat Completions API. Other keywords, such as `temperature`, are fields of every request."""

    _provider = _OPENAI
    _format = Format(
        "/chat/completions",
        chat.write_request,
        chat.read_completion,
        chat.read_usage,
        CompletionAssembly,
        _ARGUMENTS,
        plain_text.OF_CHAT,
        results_hold_files=False,
    )
    _valid_id = re.compile(r"[!-~]{1,40}")

    def _default_options(self) -> Json:
        """Behind a gateway, Claude still caches only when it is asked to."""
        return {"cache_control": {"type": "ephemeral"}} if "claude" in self.model.lower() else {}

    def _explained(self, rejection: Rejection) -> Rejection:
        if WANTS_RESPONSES.search(rejection.text):
            rejection.reason = f"use OpenAIResponses in place of OpenAIChat for this model. {rejection.reason}"
        return rejection
