"""The points of a journal from which a run can be forked."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from interlock.schemas.journal import Kind, Record
from interlock.schemas.messages import Message
from interlock.schemas.transcript import Transcript


class Checkpoint(Struct, frozen=True):
    """The conversation after the input, after a model's reply, or after all its calls. `id` is a record's number."""

    id: int
    after: Literal["input", "model", "tool"]
    at: float
    messages: list[Message]


class Seed(Struct, frozen=True):
    """A fork's unchecked input. `edited` are the indexes of messages that the guardrails have not seen."""

    messages: list[Message]
    edited: list[int]


def checkpoints(history: Sequence[Message], records: Iterable[Record]) -> Iterator[Checkpoint]:
    transcript = Transcript()
    for record in records:
        known = len(transcript.messages)
        transcript.add(record)
        if len(transcript.messages) == known:
            continue
        after: Literal["input", "model", "tool"] = "tool"
        if record.kind in (Kind.INPUT, Kind.MODEL_REPLY):
            after = "input" if record.kind is Kind.INPUT else "model"
        elif transcript.unanswered:
            continue
        yield Checkpoint(record.seq, after, record.at / 1000, [*history, *transcript.messages])
