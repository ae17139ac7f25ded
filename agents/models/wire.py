"""What the providers' formats have in common. No I/O."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

from msgspec import structs

from interlock.schemas.codec import digest
from interlock.schemas.exact import read_exactly
from interlock.schemas.messages import Message, ToolCall

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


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


def read_arguments(text: str) -> Any:
    """An unambiguous JSON object, or else the text itself."""
    with suppress(ValueError):
        if isinstance(value := read_exactly(text), dict):
            return value
    return text
