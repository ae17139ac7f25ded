"""Most events of a stream only add text. Where all that have arrived do, they are read as one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from interlock.models.prompt import Json
from interlock.schemas.codec import UNREADABLE

E = TypeVar("E")


class PlainText(Generic[E]):
    """`kind` decodes no other event. `joined` gives the event that does what all of these would."""

    def __init__(self, kind: type[E], joined: Callable[[list[E]], Json | None]) -> None:
        self._decode, self._joined = msgspec.json.Decoder(kind).decode, joined

    def __call__(self, events: list[bytes]) -> tuple[Json | None, int]:
        """The first events as one, and how many they were."""
        plain: list[E] = []
        with suppress(*UNREADABLE):
            plain.extend(map(self._decode, events))  # which keeps those before a failure
        joined = self._joined(plain) if plain else None
        return joined, len(plain) if joined else 0


class _Content(Struct, forbid_unknown_fields=True, gc=False):
    content: str
    role: str | None = None
    refusal: None = None
    tool_calls: None = None
    reasoning: None = None
    reasoning_content: None = None


class _Choice(Struct, gc=False):
    delta: _Content
    finish_reason: None = None
    error: None = None


class _Chunk(Struct, gc=False):
    choices: tuple[_Choice]
    object: Literal["chat.completion.chunk"]
    model: str | None = None
    service_tier: str | None = None
    usage: None = None
    error: None = None
    type: None = None


class _Text(Struct, gc=False):
    type: Literal["text_delta"]
    text: str


class _BlockDelta(Struct, gc=False):
    type: Literal["content_block_delta"]
    index: int
    delta: _Text
    error: None = None


class _OutputDelta(Struct, gc=False):
    type: Literal["response.output_text.delta"]
    delta: str
    error: None = None


def _one_chunk(chunks: list[_Chunk]) -> Json:
    text, last = "".join([each.choices[0].delta.content for each in chunks]), chunks[-1]
    return {"model": last.model, "service_tier": last.service_tier, "choices": [{"delta": {"content": text}}]}


def _one_block_delta(deltas: list[_BlockDelta]) -> Json | None:
    delta = {"type": "text_delta", "text": "".join([each.delta.text for each in deltas])}
    is_one_block = len({each.index for each in deltas}) == 1
    return {"type": deltas[0].type, "index": deltas[0].index, "delta": delta} if is_one_block else None


def _one_output_delta(deltas: list[_OutputDelta]) -> Json:
    return {"type": deltas[0].type, "delta": "".join([each.delta for each in deltas])}


OF_CHAT = PlainText(_Chunk, _one_chunk)
OF_MESSAGES = PlainText(_BlockDelta, _one_block_delta)
OF_RESPONSES = PlainText(_OutputDelta, _one_output_delta)
