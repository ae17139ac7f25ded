"""Conversations to and from the Chat Completions format. No I/O."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.endings import is_truncated
from interlock.models.prices import Metered
from interlock.models.wire import replayable
from interlock.schemas.codec import dumps
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec

_CALL_ID = re.compile(r"[!-~]{1,40}")

# Listed by name: other fields (refusal, annotations, audio) can repeat the answer, which guardrails have yet to see.
OPAQUE_MESSAGE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content", "thought_signature")
OPAQUE_CALL_FIELDS = ("extra_content", "thought_signature")


class Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Call(Struct):
    function: Function
    id: str | None = None


class _Part(Struct):
    type: str
    text: str = ""


class Reply(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None

    @property
    def text(self) -> str:
        content = self.content
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        return content or self.refusal or ""


class _Choice(Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None


class _Completion(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    service_tier: str | None = None


def write_request(options: dict[str, Any], messages: Sequence[Message], tools: Sequence[ToolSpec]) -> dict[str, Any]:
    body = options | {"messages": [_write_message(message) for message in replayable(messages, _CALL_ID)]}
    if tools:
        body["tools"] = [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in tools]
    return body


def _write_message(message: Message) -> dict[str, Any]:
    opaque = (message.opaque or {}).get("openai", {})
    entry: dict[str, Any] = {"role": message.role, "content": message.content} | opaque.get("message", {})
    if message.tool_calls:
        entry["content"] = message.content or None
        entry["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": dumps(call.arguments)}}
            | opaque.get("calls", {}).get(str(position), {})
            for position, call in enumerate(message.tool_calls)
        ]
    elif message.role == "tool":
        entry["tool_call_id"] = message.tool_call_id or ""
    return entry


def read_completion(body: dict[str, Any]) -> LLMResponse:
    completion = msgspec.convert(body, _Completion)
    if not completion.choices:
        raise msgspec.ValidationError("it has no choices")
    choice = completion.choices[0]
    reply = msgspec.convert(choice.message, Reply)
    return LLMResponse(
        content=reply.text,
        tool_calls=tuple(
            ToolCall(call.id or "", call.function.name or "", call.function.arguments)
            for call in reply.tool_calls or ()
        ),
        opaque=_read_opaque(choice.message),
        truncated=is_truncated(choice.finish_reason, has_calls=bool(reply.tool_calls)),
    )


def read_usage(body: dict[str, Any]) -> Metered:
    completion = msgspec.convert(body, _Completion)
    usage = completion.usage or _Usage()
    cache = usage.prompt_tokens_details or _PromptDetails()
    read, total = usage.prompt_tokens or 0, usage.total_tokens or 0
    return Metered(
        input=read,
        # Some servers count reasoning in the total alone, and bill it as output.
        output=max(usage.completion_tokens or 0, total - read if read else 0),
        total=total,
        cache_read=cache.cached_tokens or 0,
        cache_write=cache.cache_write_tokens or 0,
        cost=usage.cost if isinstance(usage.cost, int | float) else None,
        model=completion.model,
        service_tier=completion.service_tier,
    )


def _read_opaque(message: dict[str, Any]) -> dict[str, Any] | None:
    own = pick(message, OPAQUE_MESSAGE_FIELDS)
    calls = {
        str(position): fields
        for position, call in enumerate(message.get("tool_calls") or ())
        if (fields := pick(call, OPAQUE_CALL_FIELDS))
    }
    return {"openai": {"message": own, "calls": calls}} if own or calls else None


def pick(fields: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name) is not None}
