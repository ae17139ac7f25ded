"""How many tokens a message takes, about, and making it take fewer."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from interlock.models.meter import BYTES_PER_TOKEN, estimated_tokens
from interlock.schemas.codec import dumps, encode
from interlock.schemas.messages import Message, without_files

NO_ROOM = "there is no room for it"
_PER_MESSAGE = 4
_PER_FILE = 1500  # an image's; what a document takes is known only when the provider refuses it
_LEAST_BYTES = 80


def tokens_of(message: Message) -> int:
    size = len(message.content) if message.content.isascii() else len(message.content.encode())
    if message.tool_calls:
        size += len(encode(message.tool_calls))
    if message.opaque:  # much of it is signatures
        size += len(encode(message.opaque)) // 2
    return _PER_MESSAGE + estimated_tokens(size) + _PER_FILE * len(message.files)


def abridged(message: Message, tokens: int) -> Message:
    """The message itself if it is no larger. Otherwise it loses its reasoning and files, and then its middle."""
    if tokens_of(message) <= tokens:
        return message
    message = structs.replace(message, opaque=None)
    if _PER_FILE * len(message.files) > tokens // 2:
        message = without_files(message, NO_ROOM)
    if tokens_of(message) <= tokens:
        return message
    calls = message.tool_calls
    share = (tokens - _PER_MESSAGE - _PER_FILE * len(message.files)) // (len(calls) + 1)
    shorter = tuple(structs.replace(call, arguments=_abridged_arguments(call.arguments, share)) for call in calls)
    return structs.replace(message, content=ends_of(message.content, share), tool_calls=shorter)


def abridged_together(messages: Sequence[Message], tokens: int) -> list[Message]:
    """The largest are cut to one size, and the others stay whole."""
    sizes = sorted(map(tokens_of, messages))
    for done, size in enumerate(sizes):
        if size > (share := tokens // (len(sizes) - done)):
            return [abridged(message, share) for message in messages]
        tokens -= size
    return list(messages)


def ends_of(text: str, tokens: int) -> str:
    """Its start and its end, where headings, totals and errors are."""
    data, most = text.encode(), max(tokens * BYTES_PER_TOKEN, _LEAST_BYTES)
    if len(data) <= most:
        return text
    kept = most - len(_gap(len(data)))
    start, end = data[: kept - kept // 3].decode(errors="ignore"), data[-(kept // 3) :].decode(errors="ignore")
    return start + _gap(len(text) - len(start) - len(end)) + end


def _gap(characters: int) -> str:
    return f"\n[{characters:,} characters left out]\n"


def _abridged_arguments(arguments: Any, tokens: int) -> Any:
    text = dumps(arguments)
    return arguments if (short := ends_of(text, tokens * 3 // 4)) == text else {"abridged": short}
