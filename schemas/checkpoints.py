"""The points of a journal from which a run can be forked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from msgspec import Struct

from interlock.schemas.journal import Kind, Record
from interlock.schemas.messages import Message
from interlock.schemas.transcript import Transcript


@dataclass(frozen=True)
class Checkpoint:
    """The conversation after the input, after a model's reply, or after all its calls. `id` is a record's number."""

    id: int
    after: Literal["input", "model", "tool"]
    at: float
    last_message: Message = field(repr=False)
    # A run's checkpoints share one list, or their size would grow with the square of its length.
    _conversation: Sequence[Message] = field(repr=False, compare=False)
    _length: int = field(repr=False)
    handed_to: str | None = field(default=None, repr=False)

    @cached_property
    def messages(self) -> list[Message]:
        return list(self._conversation[: self._length])


class Seed(Struct, frozen=True):
    """A fork's unchecked input. `edited` are the indexes of messages that the guardrails have not seen."""

    messages: list[Message]
    edited: list[int]


def checkpoints(history: Sequence[Message], records: Iterable[Record]) -> Iterator[Checkpoint]:
    transcript, conversation = Transcript(), [*history]
    handed_to = None
    for record in records:
        handed_to = record.facts["to"] if record.kind is Kind.HANDOFF else handed_to
        known = len(transcript.messages)
        transcript.add(record)
        if len(transcript.messages) == known:
            continue
        if record.kind is Kind.CALL_REOPENED:
            conversation = [*history]  # earlier checkpoints keep the result that it withdraws
        after: Literal["input", "model", "tool"] = "tool"
        if record.kind in (Kind.INPUT, Kind.MODEL_REPLY):
            after = "input" if record.kind is Kind.INPUT else "model"
        elif transcript.unanswered:
            continue
        conversation += transcript.messages[len(conversation) - len(history) :]
        yield Checkpoint(
            record.seq, after, record.at / 1000, conversation[-1], conversation, len(conversation), handed_to
        )
