"""What providers require of a conversation: each call is followed by its result, and no result stands alone."""

from collections.abc import Sequence

from interlock.schemas.messages import Message

_NO_RESULT = "No result was recorded for this call."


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


def check_conversation(messages: Sequence[Message]) -> None:
    """Raises `ValueError` unless a run could go on from here. The calls of the very last message may be open."""
    closed = list(messages[:-1] if messages and messages[-1].role == "assistant" else messages)
    if not closed or repaired(closed) != closed:
        raise ValueError("the messages must start with a user's, and each tool call must be followed by its result")
