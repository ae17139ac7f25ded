"""Conversations to and from the Chat Completions format."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from interlock.models.formats.common import PDF, data_url, inline_pdf
from interlock.models.prices import Metered
from interlock.models.prompt import Json, Prompt
from interlock.models.quirks.endings import incomplete, is_truncated, refusal
from interlock.schemas.codec import dumps
from interlock.schemas.files import File
from interlock.schemas.messages import LLMResponse, Message, ToolCall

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
        return content or ""


class _Choice(Struct):
    message: Json
    finish_reason: str | UnsetType | None = UNSET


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


def write_request(prompt: Prompt) -> Json:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body = prompt.options | {"messages": [*system, *map(_write_message, prompt.messages)]}
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in prompt.tools]
    if prompt.output_schema:
        answer = {"name": "answer", "strict": True, "schema": prompt.output_schema}
        body.setdefault("response_format", {"type": "json_schema", "json_schema": answer})
    if prompt.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def _write_message(message: Message) -> Json:
    opaque = (message.opaque or {}).get("openai", {})
    entry: Json = {"role": message.role, "content": message.content} | opaque.get("message", {})
    if message.files:
        entry["content"] = [*map(_write_file, message.files), {"type": "text", "text": message.content}]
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


def _write_file(file: File) -> Json:
    if file.media_type == PDF:
        return {"type": "file", "file": inline_pdf(file)}
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


def read_completion(body: Json) -> LLMResponse:
    completion = msgspec.convert(body, _Completion)
    if not completion.choices:
        raise incomplete("it has no choices") if "choices" in body else msgspec.ValidationError("it has no choices")
    choice = completion.choices[0]
    reply = msgspec.convert(choice.message, Reply)
    if reply.refusal:
        raise refusal(reply.refusal)
    reason = choice.finish_reason
    if reason is UNSET:  # a server that has no such field may answer, but nothing runs on its word
        reason = None if reply.tool_calls else "stop"
    return LLMResponse(
        content=reply.text,
        tool_calls=tuple(
            ToolCall(call.id or "", call.function.name or "", call.function.arguments)
            for call in reply.tool_calls or ()
        ),
        opaque=_read_opaque(choice.message),
        truncated=is_truncated(reason, has_calls=bool(reply.tool_calls)),
    )


def read_usage(body: Json) -> Metered:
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


def _read_opaque(message: Json) -> Json | None:
    own = pick(message, OPAQUE_MESSAGE_FIELDS)
    calls = {
        str(position): fields
        for position, call in enumerate(message.get("tool_calls") or ())
        if (fields := pick(call, OPAQUE_CALL_FIELDS))
    }
    return {"openai": {"message": own, "calls": calls}} if own or calls else None


def pick(fields: Json, names: Sequence[str]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
