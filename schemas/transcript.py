"""The conversation, folded from a run's journal. It is stored nowhere else, so storage grows linearly."""

import sys
from bisect import bisect
from typing import Any

import msgspec

from interlock.schemas.codec import encode
from interlock.schemas.files import File
from interlock.schemas.journal import Kind, Record
from interlock.schemas.messages import Message, ToolCall
from interlock.schemas.summaries import History, Room, Summary


def size_of(message: Message) -> int:
    """About what it takes in memory."""
    extras = len(encode((message.tool_calls, message.opaque))) if message.tool_calls or message.opaque else 0
    return extras + sys.getsizeof(message.content) + 400 * (1 + len(message.files))


def files_of(payload: dict[str, Any]) -> tuple[File, ...]:
    return msgspec.convert(payload["files"], tuple[File, ...]) if "files" in payload else ()


class Transcript:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.arrivals: list[Message] = []  # the same, in the journal's order
        self.history: History | None = None  # the session's, once it has been read
        self.has_waited = False  # since then, so the session may have been pruned
        self.summary: Summary | None = None
        self.session_summary: Summary | None = None  # the latest that tells of nothing but the session's history
        self.room: Room | None = None
        self.seq = 0
        self.chain = ""  # the hash of record `seq`
        self.size = self.history_size = 0
        self._answered: list[int] = []

    def add(self, record: Record) -> None:
        if record.seq != self.seq + 1:
            return
        self.seq, self.chain = record.seq, record.hash
        payload = record.payload
        if record.kind is Kind.RUN_RETRIED:  # its session has gone on meanwhile, or been cleared
            self.history = self.summary = self.session_summary = self.room = None
        if payload is None:
            return
        if record.kind is Kind.SUMMARY:
            self.summary = msgspec.convert(record.facts | payload, Summary)
            self.history = self.history and self.history.under(self.summary)
            self.session_summary = self.session_summary if self.summary.own else self.summary
        elif record.kind is Kind.MODEL_RETRY and "room" in record.facts:
            self.room = msgspec.convert(record.facts["room"], Room)
        elif record.kind is Kind.INPUT and "messages" in payload:  # a fork's
            for index, fields in enumerate(payload["messages"]):
                opaque = (record.opaque or {}).get(str(index))
                self._insert(len(self.messages), msgspec.convert(fields | {"opaque": opaque}, Message))
        elif record.kind is Kind.INPUT:
            self._insert(len(self.messages), Message("user", payload["text"], files=files_of(payload)))
        elif record.kind in (Kind.MODEL_REPLY, Kind.CALL_MADE):
            calls = tuple(ToolCall(**call) for call in payload.get("tool_calls", ()))
            self._insert(len(self.messages), Message("assistant", payload["text"], calls, opaque=record.opaque))
            self._answered = []
        elif record.kind in (Kind.CALL_FINISHED, Kind.CALL_DENIED):
            # Calls finish in any order, and the model reads the results in the order of its calls.
            place = bisect(self._answered, record.facts["call"])
            position = len(self.messages) - len(self._answered) + place
            self._answered.insert(place, record.facts["call"])
            failed = record.facts["status"] not in ("success", "partial")
            result = Message("tool", payload["text"], (), payload["call_id"], failed, files=files_of(payload))
            self._insert(position, result)
        elif record.kind is Kind.CALL_REOPENED:
            self._withdraw_result(record.facts["call"])

    @property
    def unanswered(self) -> int:
        """How many calls of the latest reply have no result yet."""
        latest = len(self.messages) - len(self._answered) - 1
        return len(self.messages[latest].tool_calls) - len(self._answered) if latest >= 0 else 0

    def _withdraw_result(self, call: int) -> None:
        result = self.messages.pop(self._answered.index(call) - len(self._answered))
        self._answered.remove(call)
        self.arrivals = [each for each in self.arrivals if each is not result]
        self.size -= size_of(result)

    def _insert(self, position: int, message: Message) -> None:
        self.messages.insert(position, message)
        self.arrivals.append(message)
        self.size += size_of(message)
