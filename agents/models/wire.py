"""What the providers' formats have in common: replaying calls, and reading their arguments as written. No I/O."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

from msgspec import structs

from interlock.schemas.codec import digest, dumps
from interlock.schemas.exact import read_exactly
from interlock.schemas.messages import Message, ToolCall, ToolSpec

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
# Only finds where a value ends, so it takes NaN, repeated keys and numbers of any size.
_scan = json.JSONDecoder(parse_int=str).raw_decode


class Assembly(Protocol):
    """Builds from a stream's events the body that the server would have sent in one piece."""

    def add(self, event: dict[str, Any]) -> str:
        """Returns the answer's text in this event."""

    def body(self) -> dict[str, Any]: ...


def replayable(messages: Sequence[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    """The conversation in a form that an API accepts, whatever ids, names and arguments the model once wrote."""
    taken: set[str] = set()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        if message.tool_calls:
            unanswered.clear()
            calls = tuple(_replayable_call(call, taken, valid_id) for call in message.tool_calls)
            for made, sent in zip(message.tool_calls, calls, strict=True):
                unanswered[made.id].append(sent.id)
            yield structs.replace(message, tool_calls=calls)
        elif message.role == "tool" and (waiting := unanswered[message.tool_call_id or ""]):
            yield structs.replace(message, tool_call_id=waiting.popleft())
        else:
            yield message


def _replayable_call(call: ToolCall, taken: set[str], valid_id: re.Pattern[str]) -> ToolCall:
    call_id = call.id
    # A replacement depends only on earlier calls, so prompt caches keep matching. Mistral demands nine characters.
    while call_id in taken or not valid_id.fullmatch(call_id):
        call_id = digest(call_id, len(taken))[:9]
    taken.add(call_id)
    # Servers parse the history too: one broken call sent back as it came would fail every later turn.
    arguments = call.arguments if isinstance(call.arguments, dict) else {"unparsed": call.arguments}
    return ToolCall(call_id, _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_", arguments)


class InlineArguments:
    """Arguments that a server sends as a JSON value under `field`, not as a string.

    The body's decoder would keep the last of a repeated key, and refuse the whole reply over a NaN.
    """

    def __init__(self, field: str) -> None:
        # This cannot match inside a string, where quotes are escaped.
        self._find = re.compile(rf'[{{,]\s*"{field}"\s*:\s*(?=[{{\[])').search

    def quoted(self, body: str) -> str:
        """The body, with each such value as a string that holds its text."""
        parts, done = [], 0
        while found := self._find(body, done):
            if (end := _end_of_value(body, found.end())) is None:
                break
            parts += [body[done : found.end()], dumps(body[found.end() : end])]
            done = end
        return "".join([*parts, body[done:]])


def _end_of_value(text: str, start: int = 0) -> int | None:
    try:
        return _scan(text, start)[1]
    except (ValueError, RecursionError):
        return None


def is_closed(arguments: str) -> bool:
    """Whether the text is one whole object, so that no more can belong to it."""
    text = arguments.strip()
    return text.startswith("{") and _end_of_value(text) == len(text)


def arguments_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else dumps(arguments)


def read_call(call: ToolCall, tools: Sequence[ToolSpec]) -> ToolCall:
    """With its arguments as an unambiguous JSON object, or else as the raw text, for which the call is denied."""
    text = arguments_text(call.arguments)
    # Servers send nothing for "no arguments", but also for a call that was cut off after its name.
    if not text.strip() and not any(tool.name == call.name and tool.parameters.get("properties") for tool in tools):
        text = "{}"
    with suppress(ValueError):
        if isinstance(value := read_exactly(text), dict):
            return structs.replace(call, arguments=value)
    return structs.replace(call, arguments=text)
