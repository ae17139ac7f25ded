"""Conversations to and from the Chat Completions format. No I/O."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from interlock.schemas.codec import digest, dumps
from interlock.schemas.errors import ModelError
from interlock.schemas.messages import LLMResponse, Message, ToolCall, ToolSpec, Usage

_CALL_ID = re.compile(r"[!-~]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")

# Listed by name: other fields (refusal, annotations, audio) can repeat the answer, which guardrails have yet to see.
_OPAQUE_MESSAGE_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content", "thought_signature")
_OPAQUE_CALL_FIELDS = ("extra_content", "thought_signature")


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Part(Struct):
    type: str
    text: str = ""


class _Reply(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: dict[str, Any]
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None


class Completion(Struct):
    """A reply's body. Some gateways send `error` with status 200."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def write_tools(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in tools]


def write_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The conversation in a form that the API accepts, whatever ids, names and arguments the model once wrote."""
    written = []
    taken: set[str] = set()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        opaque = (message.opaque or {}).get("openai", {})
        entry.update(opaque.get("message", {}))
        if message.tool_calls:
            unanswered.clear()
            entry.update(content=message.content or None, tool_calls=[])
            for position, call in enumerate(message.tool_calls):
                wire_id = _claim_id(call.id, taken)
                unanswered[call.id].append(wire_id)
                entry["tool_calls"].append(_write_call(call, wire_id) | opaque.get("calls", {}).get(str(position), {}))
        elif message.role == "tool":
            call_id = message.tool_call_id or ""
            entry["tool_call_id"] = unanswered[call_id].popleft() if unanswered[call_id] else call_id
        written.append(entry)
    return written


def _claim_id(call_id: str, taken: set[str]) -> str:
    # A replacement depends only on earlier calls, so prompt caches keep matching. Mistral demands nine characters.
    while call_id in taken or not _CALL_ID.fullmatch(call_id):
        call_id = digest(call_id, len(taken))[:9]
    taken.add(call_id)
    return call_id


def _write_call(call: ToolCall, wire_id: str) -> dict[str, Any]:
    # Servers parse the history too: one broken call sent back as it came would fail every later turn.
    arguments = call.arguments if isinstance(call.arguments, dict) else {"unparsed": call.arguments}
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_"
    return {"id": wire_id, "type": "function", "function": {"name": name, "arguments": dumps(arguments)}}


def read_completion(completion: Completion) -> LLMResponse:
    if not completion.choices:
        raise msgspec.ValidationError("it has no choices")
    choice = completion.choices[0]
    if choice.finish_reason == "content_filter":
        raise ModelError("the provider's content filter withheld the reply")
    reply = msgspec.convert(choice.message, _Reply)
    content = reply.content
    if isinstance(content, list):
        content = "".join(part.text for part in content if part.type == "text")
    return LLMResponse(
        content=content or reply.refusal or "",
        tool_calls=tuple(
            ToolCall(call.id or "", call.function.name or "", _read_arguments(call.function.arguments))
            for call in reply.tool_calls or ()
        ),
        usage=_read_usage(completion.usage or _Usage()),
        opaque=_read_opaque(choice.message),
        truncated=choice.finish_reason == "length",
    )


def _read_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else dumps(arguments)
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict)
    except (msgspec.DecodeError, RecursionError):
        return arguments


def _read_usage(usage: _Usage) -> Usage | None:
    if usage.total_tokens is None and usage.prompt_tokens is None and usage.completion_tokens is None:
        return None
    read, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
    return Usage(
        total_tokens=usage.total_tokens or read + written,
        input_tokens=read,
        output_tokens=written,
        cached_tokens=(usage.prompt_tokens_details or _PromptDetails()).cached_tokens or 0,
        cost=usage.cost if isinstance(usage.cost, int | float) else None,
    )


def _read_opaque(message: dict[str, Any]) -> dict[str, Any] | None:
    own = _pick(message, _OPAQUE_MESSAGE_FIELDS)
    calls = {
        str(position): fields
        for position, call in enumerate(message.get("tool_calls") or ())
        if (fields := _pick(call, _OPAQUE_CALL_FIELDS))
    }
    return {"openai": {"message": own, "calls": calls}} if own or calls else None


def _pick(fields: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name) is not None}
