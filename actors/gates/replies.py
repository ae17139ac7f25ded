"""Checking a model's reply against the limits, and making it storable."""

import json
from typing import Any

import msgspec
from msgspec import structs

from interlock.agents.checks import check_number
from interlock.schemas.codec import encode
from interlock.schemas.errors import ErrorCode, InterlockError, ModelError
from interlock.schemas.exact import exactly, read_exactly
from interlock.schemas.ids import new_token
from interlock.schemas.limits import (
    MAX_ARGUMENTS_BYTES,
    MAX_CALLS_PER_TURN,
    MAX_NAME_LENGTH,
    MAX_REPLY_BYTES,
    check_nesting,
    check_size,
)
from interlock.schemas.messages import LLMResponse, ToolCall, Usage
from interlock.schemas.text import storable


def checked_reply(reply: object) -> tuple[LLMResponse, dict[int, str]]:
    """The reply, and why any of its calls cannot be looked at. Raises `InterlockError` if none of it can be used."""
    if not isinstance(reply, LLMResponse):
        raise ModelError(f"the model returned {type(reply).__name__}, not an LLMResponse")
    if len(reply.tool_calls or ()) > MAX_CALLS_PER_TURN:
        message = f"the model made {len(reply.tool_calls)} calls in one turn; the limit is {MAX_CALLS_PER_TURN}"
        raise InterlockError(message, code=ErrorCode.TOO_LARGE)
    calls, refused = [], {}
    try:
        for index, call in enumerate(reply.tool_calls or ()):
            arguments, problem = _checked_arguments(call.arguments)
            if reply.truncated:
                problem = "the reply was cut off at the model's token limit"
            if problem:
                refused[index] = problem
            call_id = storable(call.id or f"call_{new_token()}")
            calls.append(ToolCall(call_id, storable(call.name)[:MAX_NAME_LENGTH], arguments))
        usage = reply.usage and msgspec.convert(structs.asdict(reply.usage), Usage)
        for name, amount in (structs.asdict(usage) if usage else {}).items():
            check_number(f"usage.{name}", amount, zero=True)
        reply = structs.replace(reply, content=storable(reply.content or ""), tool_calls=calls, usage=usage)
        check_nesting("the model's reply", reply.opaque)
        check_size("the model's reply", len(encode(reply)), MAX_REPLY_BYTES)
    except (AttributeError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise ModelError(f"the model's reply is malformed: {error}") from error
    return reply, refused


def _checked_arguments(arguments: Any) -> tuple[Any, str | None]:
    """Text is what an adapter could not read as one JSON object."""
    try:
        check_nesting("its arguments object", arguments)
        arguments = storable(arguments) if isinstance(arguments, str) else arguments
        check_size("its arguments object", len(encode(arguments)), MAX_ARGUMENTS_BYTES)
    except (InterlockError, TypeError, ValueError, msgspec.MsgspecError) as error:
        return {}, str(error)
    if arguments == "":
        return arguments, "the arguments are missing; give them, or write {} to use the defaults"
    try:
        if isinstance(arguments, str):
            read_exactly(arguments)
        return exactly(arguments), None
    except ValueError as error:
        as_written = arguments if isinstance(arguments, str) else json.dumps(msgspec.to_builtins(arguments))
        return as_written, f"the arguments are not a JSON object that can be used: {error}"
