"""A conversation in the order and the form that every provider takes, whatever was stored."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from msgspec import structs

from interlock.schemas.codec import digest
from interlock.schemas.messages import Message, ToolCall

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_BLANK = "(empty)"
_NO_REPLY = Message("assistant", "(no reply)")
_TO_THE_FILES = Message("assistant", "I will look at the files that came with these results.")


def alternating(messages: Iterable[Message]) -> list[Message]:
    """A user speaks first, the two sides take turns, no text is blank, and only the model follows a result."""
    ordered: list[Message] = []
    for message in messages:
        role, last = message.role, ordered[-1].role if ordered else None
        if role == "system":
            continue
        if not (message.tool_calls or message.content.strip()):
            if role == "assistant":
                continue
            message = structs.replace(message, content=_BLANK)
        if role == last != "tool":
            earlier = ordered.pop()
            text = "\n\n".join(filter(None, (earlier.content, message.content)))
            message = structs.replace(message, content=text, files=earlier.files + message.files)
        elif (last, role) == ("tool", "user"):
            ordered.append(_NO_REPLY)
        elif (last, role) == (None, "assistant"):
            ordered.append(Message("user", _BLANK))
        ordered.append(message)
    return ordered


def files_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """For an API in which only a user can send files."""
    waiting: list[Message] = []
    for message in (*messages, None):
        if waiting and (message is None or message.role != "tool"):
            yield _TO_THE_FILES
            note = "These files are from the tools' results, and not from the user."
            yield Message("user", note, files=tuple(file for result in waiting for file in result.files))
            waiting = []
        if message is not None and message.role == "tool" and message.files:
            waiting.append(message)
            yield structs.replace(message, files=())
        elif message is not None:
            yield message


def replayable(messages: Iterable[Message], valid_id: re.Pattern[str]) -> Iterator[Message]:
    """With calls that an API accepts, whatever ids, names and arguments the model once wrote."""
    taken: set[str] = set()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    for message in messages:
        if message.tool_calls:
            unanswered.clear()
            calls = tuple(_replayable_call(call, taken, valid_id) for call in message.tool_calls)
            for made, sent in zip(message.tool_calls, calls, strict=True):
                unanswered[made.id].append(sent.id)
            yield message if calls == message.tool_calls else structs.replace(message, tool_calls=calls)
        elif message.role == "tool" and (waiting := unanswered[message.tool_call_id or ""]):
            call_id = waiting.popleft()
            yield message if call_id == message.tool_call_id else structs.replace(message, tool_call_id=call_id)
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
