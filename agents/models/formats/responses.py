"""Conversations to and from the Responses format. The server keeps nothing: each request carries the reasoning."""

from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.formats.common import CALL_SLOT, PDF, data_url, in_order, inline_pdf, text_slot
from interlock.models.prices import Metered
from interlock.models.prompt import Json, Prompt
from interlock.models.quirks.endings import is_truncated, refusal
from interlock.schemas.codec import dumps
from interlock.schemas.files import File
from interlock.schemas.messages import LLMResponse, Message, ToolCall

COMMENTARY = "commentary"
# Chat Completions' name for an option, and its place here.
_MOVED = {
    "max_tokens": ("max_output_tokens", None),
    "max_completion_tokens": ("max_output_tokens", None),
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
}


class _Part(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str
    status: str | None = None
    phase: str | None = None
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content or () if part.type == "output_text")


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None
    cost: Any = None


class _Response(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: Json | None = None
    usage: _Usage | None = None
    model: str | None = None
    service_tier: str | None = None


def write_request(prompt: Prompt) -> Json:
    items = [item for message in prompt.messages for item in _write_items(message)]
    body: Json = {"store": False} | _write_options(prompt.options) | {"input": items}
    if prompt.system:
        body["instructions"] = prompt.system
    if prompt.tools:
        # Left to itself, this API makes every parameter required.
        body["tools"] = [{"type": "function", "strict": False} | msgspec.structs.asdict(tool) for tool in prompt.tools]
    if prompt.output_schema:
        answer = {"type": "json_schema", "name": "answer", "strict": True, "schema": prompt.output_schema}
        body["text"] = {"format": answer} | (body.get("text") or {})
    if prompt.stream:
        body["stream"] = True
    return body


def _write_options(options: Json) -> Json:
    written = {name: value for name, value in options.items() if name not in _MOVED}
    for name in _MOVED.keys() & options.keys():
        (field, inner), value = _MOVED[name], _unwrapped(options[name])
        written[field] = {inner: value} | (written.get(field) or {}) if inner else value
    if "tool_choice" in written:
        written["tool_choice"] = _unwrapped(written["tool_choice"])
    return written


def _unwrapped(value: Any) -> Any:
    """Chat Completions puts the fields of a `tool_choice` or a `response_format` under the name of its type."""
    if isinstance(value, dict) and value.get("type") in value:
        return {"type": value["type"]} | value[value["type"]]
    return value


def _write_items(message: Message) -> list[Json]:
    if message.role == "assistant":
        return [_write_part(*each) for each in in_order(message, (message.opaque or {}).get("responses", ()))]
    text = {"type": "input_text", "text": message.content}
    content = [*map(_write_file, message.files), text] if message.files else message.content
    if message.role == "user":
        return [{"role": "user", "content": content}]
    return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": content}]


def _write_part(slot: Json, part: str | ToolCall | None) -> Json:
    if part is None:
        return slot
    if isinstance(part, ToolCall):
        return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": dumps(part.arguments)}
    phase = {"phase": slot["phase"]} if "phase" in slot else {}
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": part}]} | phase


def _write_file(file: File) -> Json:
    if file.media_type == PDF:
        return {"type": "input_file"} | inline_pdf(file)
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def read_response(body: Json) -> LLMResponse:
    response = msgspec.convert(body, _Response)
    if words := "".join(part.refusal for item in response.output for part in item.content or ()):
        raise refusal(words)
    calls = [item for item in response.output if item.type == "function_call"]
    said = [item for item in response.output if item.type == "message"]
    if not calls:  # an answer is not what the model remarked on its way there
        said = [item for item in said if item.phase != COMMENTARY] or said
    layout: list[Json] = []
    for item, raw in zip(response.output, body["output"], strict=True):
        if item.type == "function_call":
            layout.append(CALL_SLOT)
        elif item.type == "reasoning":
            layout += _kept_reasoning(raw)
        elif item in said:
            layout.append(text_slot(item.text) | ({"phase": item.phase} if item.phase else {}))
    # A response that is complete as a whole is not, if one of its calls is unfinished.
    status = next((call.status for call in calls if call.status not in (None, "completed")), response.status)
    return LLMResponse(
        content="".join(item.text for item in said),
        tool_calls=tuple(ToolCall(call.call_id or "", call.name or "", call.arguments) for call in calls),
        opaque={"responses": layout}
        if any(slot["type"] == "reasoning" or "phase" in slot for slot in layout)
        else None,
        truncated=is_truncated((response.incomplete_details or {}).get("reason") or status, has_calls=bool(calls)),
    )


def _kept_reasoning(item: Json) -> list[Json]:
    """OpenAI looks an item with an id up, and has stored none. Servers that send reasoning in clear want the id."""
    fields = ("encrypted_content",) if item.get("encrypted_content") else ("id", "content")
    kept = {name: item[name] for name in fields if item.get(name)}
    return [{"type": "reasoning", "summary": item.get("summary") or []} | kept] if kept.keys() - {"id"} else []


def read_usage(body: Json) -> Metered:
    response = msgspec.convert(body, _Response)
    usage = response.usage or _Usage()
    cache = usage.input_tokens_details or _InputDetails()
    return Metered(
        input=usage.input_tokens or 0,
        output=usage.output_tokens or 0,
        cache_read=cache.cached_tokens or 0,
        cache_write=cache.cache_write_tokens or 0,
        cost=usage.cost if isinstance(usage.cost, int | float) else None,
        model=response.model,
        service_tier=response.service_tier,
    )
