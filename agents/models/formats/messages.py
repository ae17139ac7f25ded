"""Conversations to and from the Messages format."""

from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.formats.common import CALL_SLOT, PDF, in_order, text_slot
from interlock.models.prices import Metered
from interlock.models.prompt import Json, Prompt
from interlock.models.quirks.endings import is_truncated
from interlock.schemas.files import File
from interlock.schemas.messages import LLMResponse, Message, ToolCall

_DEFAULT_MAX_TOKENS = 8192
_THINKING = ("thinking", "redacted_thinking")


class _Block(Struct):
    type: str
    text: str = ""
    id: str | None = None
    name: str | None = None
    input: Any = None


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheWrites | None = None
    service_tier: str | None = None
    speed: str | None = None
    cost: Any = None


class _Reply(Struct):
    content: list[_Block]
    model: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
    usage: _Usage | None = None


def write_request(prompt: Prompt) -> Json:
    options = prompt.options
    turns: list[Json] = []
    for message in prompt.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _write_blocks(message)
        else:
            turns.append({"role": role, "content": _write_blocks(message)})
    body = {"max_tokens": _DEFAULT_MAX_TOKENS} | options | {"messages": [_plain(turn) for turn in turns]}
    if prompt.system:
        # The request's own mark caches one conversation. This one lets all of them share the prompt and the tools.
        cache = options.get("cache_control")
        body["system"] = [_write_text(prompt.system) | {"cache_control": cache}] if cache else prompt.system
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
    if prompt.output_schema:
        answer = {"format": {"type": "json_schema", "schema": prompt.output_schema}}
        body["output_config"] = answer | (options.get("output_config") or {})
    if prompt.stream:
        body["stream"] = True
    # With a thinking budget the API refuses to go on from calls whose thinking is gone, as it is after a redaction.
    if (options.get("thinking") or {}).get("type") == "enabled" and _began_without_thinking(turns):
        del body["thinking"]
    return body


def _plain(turn: Json) -> Json:
    """Lone text goes as a string: llama.cpp hands a list to the chat template, which may print it as a list."""
    first, *others = turn["content"]
    return turn | {"content": first["text"]} if first["type"] == "text" and not others else turn


def _began_without_thinking(turns: list[Json]) -> bool:
    """Whether the tool loop that is under way did."""
    opening = None
    for turn in turns:
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            opening = opening or first
        elif first != "tool_result":
            opening = None
    return opening is not None and opening not in _THINKING


def _write_blocks(message: Message) -> list[Json]:
    if message.role == "assistant":
        return [_write_part(*each) for each in in_order(message, (message.opaque or {}).get("anthropic", ()))]
    blocks = [*map(_write_file, message.files), _write_text(message.content)]
    if message.role == "user":
        return blocks
    result = {"content": blocks if message.files else message.content, "is_error": message.is_error}
    return [{"type": "tool_result", "tool_use_id": message.tool_call_id} | result]


def _write_part(slot: Json, part: str | ToolCall | None) -> Json:
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    return slot if part is None else _write_text(part)


def _write_text(text: str) -> Json:
    return {"type": "text", "text": text}


def _write_file(file: File) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.data}  # bytes are encoded as base64
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def read_message(body: Json) -> LLMResponse:
    reply = msgspec.convert(body, _Reply)
    calls = tuple(
        ToolCall(block.id or "", block.name or "", block.input) for block in reply.content if block.type == "tool_use"
    )
    explanation = (reply.stop_details or {}).get("explanation")
    layout: list[Json] = []
    for block, raw in zip(reply.content, body["content"], strict=True):
        if block.type in _THINKING:
            layout.append(raw)
        elif block.type == "text":
            layout.append(text_slot(block.text))
        elif block.type == "tool_use":
            layout.append(CALL_SLOT)
    return LLMResponse(
        content="".join(block.text for block in reply.content if block.type == "text"),
        tool_calls=calls,
        opaque={"anthropic": layout} if any(slot["type"] in _THINKING for slot in layout) else None,
        truncated=is_truncated(reply.stop_reason, has_calls=bool(calls), explanation=explanation),
    )


def read_usage(body: Json) -> Metered:
    reply = msgspec.convert(body, _Reply)
    usage = reply.usage or _Usage()
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Metered(
        input=(usage.input_tokens or 0) + read + written,  # this API counts the three apart
        output=usage.output_tokens or 0,
        cache_read=read,
        cache_write=written,
        cache_write_1h=(usage.cache_creation or _CacheWrites()).ephemeral_1h_input_tokens or 0,
        cost=usage.cost if isinstance(usage.cost, int | float) else None,
        model=reply.model,
        service_tier=usage.service_tier,
        speed=usage.speed,
    )
