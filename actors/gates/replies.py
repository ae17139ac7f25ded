"""Checking a model's reply against the limits, and what its guardrails may know of the run."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import structs

from interlock.actors.runtime.job import Job
from interlock.agents.checks import check_number
from interlock.agents.guardrail import Setting
from interlock.schemas import limits
from interlock.schemas.codec import encode
from interlock.schemas.errors import ErrorCode, InterlockError, ModelError
from interlock.schemas.exact import exactly, read_exactly
from interlock.schemas.ids import new_token
from interlock.schemas.messages import LLMResponse, Message, ToolCall, Usage
from interlock.schemas.text import storable


def checked_reply(reply: object) -> tuple[LLMResponse, dict[int, str]]:
    """The reply, and why any of its calls cannot be looked at. Raises `InterlockError` if none of it can be used."""
    if not isinstance(reply, LLMResponse):
        raise ModelError(f"the model returned {type(reply).__name__}, not an LLMResponse")
    if len(reply.tool_calls or ()) > (most := limits.MAX_CALLS_PER_TURN):
        message = f"the model made {len(reply.tool_calls)} calls in one turn; the limit is {most}"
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
            calls.append(ToolCall(call_id, storable(call.name)[: limits.MAX_NAME_LENGTH], arguments))
        usage = reply.usage and msgspec.convert(structs.asdict(reply.usage), Usage)
        for name, amount in (structs.asdict(usage) if usage else {}).items():
            check_number(f"usage.{name}", amount, zero=True)
        reply = structs.replace(reply, content=storable(reply.content or ""), tool_calls=calls, usage=usage)
        limits.check_nesting("the model's reply", reply.opaque)
        limits.check_size("the model's reply", len(encode(reply)), limits.MAX_REPLY_BYTES)
    except (AttributeError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise ModelError(f"the model's reply is malformed: {error}") from error
    return reply, refused


def _checked_arguments(arguments: Any) -> tuple[Any, str | None]:
    """Text is what an adapter could not read as one JSON object."""
    try:
        limits.check_nesting("its arguments object", arguments)
        arguments = storable(arguments) if isinstance(arguments, str) else arguments
        limits.check_size("its arguments object", len(encode(arguments)), limits.MAX_ARGUMENTS_BYTES)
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


def setting_of(job: Job, seed: Sequence[Message] | None = None, *, remark: bool = False) -> Setting:
    """Results come from the journal, so any process will do. A fork's `seed` is not in there yet."""

    async def read_results() -> list[str]:
        messages = await job.services.transcripts.messages(job.run) if seed is None else seed
        since_input = list(takewhile(lambda message: message.role != "user", reversed(messages)))
        # An error or a denial may only echo what the model made up.
        return [message.content for message in reversed(since_input) if message.role == "tool" and not message.is_error]

    return Setting(read_results, remark)
