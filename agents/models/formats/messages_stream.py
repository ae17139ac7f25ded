"""A streamed Messages reply, put back together."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from interlock.models.quirks.endings import standing_reason

# The field that each kind of delta carries.
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class _Start(Struct):
    model: str | None = None
    usage: dict[str, Any] | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Start | None = None
    content_block: dict[str, Any] = {}
    delta: dict[str, Any] = {}
    usage: dict[str, Any] | None = None


class MessageAssembly:
    def __init__(self) -> None:
        self._stop_reason: str | None = None
        self._fields: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._stopped: set[int] = set()
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: dict[str, Any]) -> str:
        read = msgspec.convert(event, _Event)
        reason = msgspec.convert(read.delta.get("stop_reason"), str | None) if read.type == "message_delta" else None
        wrote = read.type in ("content_block_start", "content_block_delta")
        self._stop_reason = standing_reason(self._stop_reason, reason, wrote=wrote)
        if read.type == "message_start" and read.message:
            self._fields["model"] = read.message.model
            self._count(read.message.usage)
        elif read.type == "content_block_start":
            self._blocks[read.index] = read.content_block
            return msgspec.convert(read.content_block.get("text") or "", str)
        elif read.type == "content_block_delta" and (field := _FIELDS.get(str(read.delta.get("type")))):
            if read.index not in self._blocks:
                raise msgspec.ValidationError(f"block {read.index} never started")
            piece = msgspec.convert(read.delta.get(field) or "", str)
            self._pieces[read.index, field].append(piece)
            return piece if field == "text" else ""
        elif read.type == "content_block_stop":
            self._stopped.add(read.index)
        elif read.type == "message_delta":
            self._fields |= read.delta
            self._count(read.usage)
        return ""

    def body(self) -> dict[str, Any]:
        blocks = {index: dict(block) for index, block in sorted(self._blocks.items())}
        for index in blocks.keys() - self._stopped:
            blocks[index].pop("input", None)  # a call opens with `{}`, which is its input only once it has stopped
        for (index, field), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if field == "partial_json":
                block["input"] = text or block.get("input")
            else:
                block[field] = f"{block.get(field) or ''}{text}"
        return self._fields | {"content": list(blocks.values()), "stop_reason": self._stop_reason, "usage": self._usage}

    def _count(self, usage: dict[str, Any] | None) -> None:
        """Counts are cumulative, and a later event leaves out or nulls those that it does not know."""
        self._usage |= {name: count for name, count in (usage or {}).items() if count is not None}
