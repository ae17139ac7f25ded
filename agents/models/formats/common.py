"""What the formats share."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from interlock.models.formats.arguments import InlineArguments
from interlock.models.prices import Metered
from interlock.models.prompt import Json, Prompt
from interlock.schemas.files import File
from interlock.schemas.messages import LLMResponse, Message, ToolCall

PDF = "application/pdf"
CALL_SLOT = {"type": "tool_use"}


class Assembly(Protocol):
    """Builds from a stream's events the body that the server would have sent in one piece."""

    def add(self, event: Json) -> str:
        """Returns the answer's text in this event."""

    def body(self) -> Json: ...


class Format(NamedTuple):
    path: str
    write: Callable[[Prompt], Json]
    read: Callable[[Json], LLMResponse]  # with its calls' arguments still as they were sent
    read_usage: Callable[[Json], Metered]
    assembly: Callable[[], Assembly]
    inline_arguments: InlineArguments
    plain_text: Callable[[list[bytes]], tuple[Json | None, int]]
    results_hold_files: bool = True


def text_slot(text: str) -> Json:
    return {"type": "text", "length": len(text)}


def in_order(message: Message, layout: Sequence[Json]) -> Iterator[tuple[Json, str | ToolCall | None]]:
    """A reply's parts as the model made them: each slot, with its text or its call, or with None if it is reasoning.

    A layout holds reasoning whole, but only the place of each call and the length of each text. The text and the calls
    come from the message, where guardrails and masking have seen them.
    """
    text, calls = message.content, list(message.tool_calls)
    rewritten = sum(slot["length"] for slot in layout if slot["type"] == "text") != len(text)
    reasoning: list[Json] = []  # at the end of a reply that was cut off, no API takes it back
    rest: list[Json] = [text_slot(text), *[CALL_SLOT] * len(calls)]
    for slot in (*layout, *rest):
        part: str | ToolCall | None = None
        if slot["type"] == "text":
            length = len(text) if rewritten else slot["length"]
            part, text = text[:length] if text[:length].strip() else None, text[length:]
        elif slot["type"] == CALL_SLOT["type"]:
            part = calls.pop(0) if calls else None
        else:
            reasoning.append(slot)
        if part is not None:
            yield from ((each, None) for each in reasoning)
            yield slot, part
            reasoning = []


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{b64encode(file.data).decode()}"


def inline_pdf(file: File) -> Json:
    """OpenAI goes by the name's ending."""
    name = file.name or "document"
    return {"filename": name if name.endswith(".pdf") else f"{name}.pdf", "file_data": data_url(file)}
