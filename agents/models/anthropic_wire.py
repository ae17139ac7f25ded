"""Conversations to and from the Messages format. No I/O.

A reply with thinking keeps its layout in `opaque`: the thinking blocks whole, and only the place of each call and the
length of each text. The text and the calls come from the message, where guardrails and masking have seen them.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.endings import is_truncated
from interlock.models.prices import Metered
from interlock.models.wire import replayable
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec

_DEFAULT_MAX_TOKENS = 8192
_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_THINKING = ("thinking", "redacted_thinking")
_BLANK = "(empty)"  # the API refuses blank text

_Json = dict[str, Any]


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
    stop_details: _Json | None = None
    usage: _Usage | None = None


def write_request(options: _Json, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> _Json:
    turns: list[_Json] = []
    for message in replayable(messages, _CALL_ID):
        if message.role == "system" or not (blocks := _write_blocks(message)):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    body = {"max_tokens": _DEFAULT_MAX_TOKENS} | options | {"messages": [_plain(turn) for turn in turns]}
    if system := "\n\n".join(each.content for each in messages if each.role == "system" and each.content.strip()):
        body["system"] = system
    if tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools
        ]
    # With a thinking budget the API refuses to go on from calls whose thinking is gone, as it is after a redaction.
    if (options.get("thinking") or {}).get("type") == "enabled" and _began_without_thinking(turns):
        del body["thinking"]
    return body


def _plain(turn: _Json) -> _Json:
    """Lone text goes as a string: llama.cpp hands a list to the chat template, which may print it as a list."""
    first, *others = turn["content"]
    return turn | {"content": first["text"]} if first["type"] == "text" and not others else turn


def _began_without_thinking(turns: list[_Json]) -> bool:
    """Whether the tool loop that is under way did."""
    opening = None
    for turn in turns:
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            opening = opening or first
        elif first != "tool_result":
            opening = None
    return opening is not None and opening not in _THINKING


def _write_blocks(message: Message) -> list[_Json]:
    if message.role == "assistant":
        return _write_reply(message)
    text = message.content if message.content.strip() else _BLANK
    if message.role == "tool":
        call_id = message.tool_call_id
        return [{"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": message.is_error}]
    return _write_text(text)


def _write_reply(message: Message) -> list[_Json]:
    text = message.content
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in message.tool_calls
    ]
    if not (calls or text.strip()):
        return []
    layout = (message.opaque or {}).get("anthropic", ())
    rewritten = sum(slot["length"] for slot in layout if slot["type"] == "text") != len(text)
    blocks: list[_Json] = []
    for slot in layout:
        if slot["type"] == "text":
            length = len(text) if rewritten else slot["length"]
            blocks += _write_text(text[:length])
            text = text[length:]
        elif slot["type"] == "tool_use":
            blocks += calls[:1]
            calls = calls[1:]
        else:
            blocks.append(slot)
    blocks += _write_text(text) + calls
    while blocks and blocks[-1]["type"] in _THINKING:  # a reply that was cut off; no message may end in thinking
        blocks.pop()
    return blocks


def _write_text(text: str) -> list[_Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def read_message(body: _Json) -> LLMResponse:
    reply = msgspec.convert(body, _Reply)
    calls = tuple(
        ToolCall(block.id or "", block.name or "", block.input) for block in reply.content if block.type == "tool_use"
    )
    explanation = (reply.stop_details or {}).get("explanation")
    layout: list[_Json] = []
    for block, raw in zip(reply.content, body["content"], strict=True):
        if block.type in _THINKING:
            layout.append(raw)
        elif block.type == "text":
            layout.append({"type": "text", "length": len(block.text)})
        elif block.type == "tool_use":
            layout.append({"type": "tool_use"})
    return LLMResponse(
        content="".join(block.text for block in reply.content if block.type == "text"),
        tool_calls=calls,
        opaque={"anthropic": layout} if any(slot["type"] in _THINKING for slot in layout) else None,
        truncated=is_truncated(reply.stop_reason, has_calls=bool(calls), explanation=explanation),
    )


def read_usage(body: _Json) -> Metered:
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
