"""What is said to a model and what it says back. Providers want each call followed by its result."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from interlock.schemas.codec import dumps
from interlock.schemas.files import File, described, references, with_notes

Role = Literal["system", "user", "assistant", "tool"]
_NO_RESULT = "No result was recorded for this call."


class ToolCall(Struct, frozen=True):
    """A call that the model asks for. `arguments` is the raw text when that was not a JSON object."""

    id: str
    name: str
    arguments: Any


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a conversation. `opaque` holds a provider's own fields, which go back to it unchanged."""

    role: Role
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    opaque: dict[str, Any] | None = None
    files: tuple[File, ...] = ()


class Usage(Struct, frozen=True, kw_only=True):
    """What one model call used. `input_tokens` includes `cached_tokens`; `cost` is None when it is not known."""

    total_tokens: int = 0
    cost: float | None = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


class LLMResponse(Struct, frozen=True, kw_only=True):
    """A model's reply. With `truncated` it stopped at its token limit, and none of its calls is run."""

    content: str = ""
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    opaque: dict[str, Any] | None = None
    truncated: bool = False


class Screening(NamedTuple):
    """What a list of guardrails made of a text. `tripped` names the one that failed it."""

    text: str
    rewritten_by: tuple[str, ...] = ()
    tripped: str | None = None
    message: str = ""
    retry: bool = False


def files_in(messages: Sequence[Message]) -> list[File]:
    return [file for message in messages for file in message.files]


def as_stored(message: Message) -> Message:
    return structs.replace(message, files=references(message.files)) if message.files else message


def last_mentions(messages: Sequence[Message]) -> dict[str, int]:
    """By digest, the last message that has the file, counted from 1. A session keeps the file as long as that one."""
    return {file.digest: number for number, message in enumerate(messages, 1) for file in message.files}


def repaired(messages: Sequence[Message]) -> list[Message]:
    """History that a window has cut, or a program has written, as every provider accepts it."""
    start = next((index for index, message in enumerate(messages) if message.role in ("user", "system")), len(messages))
    whole: list[Message] = []
    awaited: list[str] = []
    for message in (*messages[start:], Message("user")):
        if message.role != "tool":
            whole += [Message("tool", _NO_RESULT, tool_call_id=call_id, is_error=True) for call_id in awaited]
            awaited = [call.id for call in message.tool_calls]
        elif message.tool_call_id in awaited:
            awaited.remove(message.tool_call_id)
        else:
            continue
        whole.append(message)
    return whole[:-1]


def without_files(message: Message, why: str) -> Message:
    notes = [f"A file is left out, since {why}: {described(file)}" for file in message.files]
    return structs.replace(message, content=with_notes(message.content, notes), files=())


def as_text(message: Message) -> str:
    """For a reader that has no tools."""
    if message.role == "tool":
        return f"[The tool's {'error' if message.is_error else 'result'}:] {message.content}"
    calls = [f"[Called the tool {call.name} with {dumps(call.arguments)}]" for call in message.tool_calls]
    return "\n".join(filter(None, (message.content, *calls)))


def check_conversation(messages: Sequence[Message]) -> None:
    """Raises `ValueError` unless a run could go on from here. The calls of the very last message may be open."""
    closed = list(messages[:-1] if messages and messages[-1].role == "assistant" else messages)
    if not closed or repaired(closed) != closed:
        raise ValueError("the messages must start with a user's, and each tool call must be followed by its result")


def tools_answered_in(messages: Sequence[Message]) -> frozenset[str]:
    """The tools that have a result here which is no error."""
    names: dict[str | None, str] = {}
    answered = set()
    for message in messages:
        if message.tool_calls:
            names = {call.id: call.name for call in message.tool_calls}
        elif message.tool_call_id in names and not message.is_error:
            answered.add(names[message.tool_call_id])
    return frozenset(answered)
