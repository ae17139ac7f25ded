"""What a model call has used so far. A provider reports that only at the end, and bills a call that is cut short."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec import structs

from interlock.models.prices import Metered, Tariff
from interlock.schemas.codec import encode
from interlock.schemas.limits import MAX_REPLY_BYTES, check_size
from interlock.schemas.messages import Message, ToolSpec, Usage

BYTES_PER_TOKEN = 4
# A server may send the same reasoning under several of these.
_REASONING = frozenset({"reasoning", "reasoning_content", "reasoning_details"})
_GENERATED = _REASONING | {"content", "text", "refusal", "thinking", "summary", "arguments", "input", "partial_json"}
_NOTHING = Metered(input=0, output=0)


def estimated_tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


class Meter:
    """Estimates from the bytes sent and received. An adapter that knows better, or knows a price, sets `refine`."""

    def __init__(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> None:
        self._sent = messages, tools
        self.received = 0
        self.refine: Callable[[Usage], Usage] = lambda estimate: estimate

    def read(self) -> Usage:
        read, written = estimated_tokens(len(encode(self._sent))), estimated_tokens(self.received)
        return self.refine(Usage(total_tokens=read + written, input_tokens=read, output_tokens=written, cost=None))


# Set while the model actor waits for a call.
running_meter: ContextVar[Meter | None] = ContextVar("interlock_meter", default=None)


class Consumption:
    """What one call to a remote model has used, kept up to date for when it is cut short."""

    def __init__(self, tariff: Tariff) -> None:
        self.reported: Callable[[], Metered] = lambda: _NOTHING
        self._final: Usage | None = None
        self._tariff = tariff
        self.size = 0
        self._meter = running_meter.get()
        if self._meter is not None:
            self._meter.refine = self._refine

    def add(self, received: dict[str, Any]) -> None:
        """Counts an event or a whole body. Only here can a model be stopped that reasons without end."""
        # The Responses API sends each piece as a delta, and then again with its part, its item and the whole.
        repeats = str(received.get("type")).startswith("response.")
        size = _generated_size(received.get("delta"), "text") if repeats else _generated_size(received)
        self.size += size
        if self._meter is not None:
            self._meter.received += size
        check_size("the model's reply", self.size, MAX_REPLY_BYTES)

    def finish(self, metered: Metered) -> Usage | None:
        """Takes the server's last word, which holds even if the reply cannot be used."""
        # No call uses no tokens: zeros are how some servers say that they do not count.
        if metered.input or metered.output or metered.total or metered.cost is not None:
            self._final = self._tariff.usage(metered)
        return self._final

    def _refine(self, estimate: Usage) -> Usage:
        if self._final is not None:
            return self._final
        so_far = _NOTHING
        with suppress(msgspec.ValidationError):
            so_far = self.reported()
        read, written = so_far.input or estimate.input_tokens, max(so_far.output, estimate.output_tokens)
        return self._tariff.usage(structs.replace(so_far, input=read, output=written, total=0, cost=None))


def _generated_size(value: object, name: str = "") -> int:
    """The bytes of text, reasoning and arguments, in any API's format."""
    if isinstance(value, str):
        return len(value.encode()) if name in _GENERATED else 0
    if isinstance(value, list):
        return sum(map(_generated_size, value))
    if not isinstance(value, dict):
        return 0
    size = reasoning = 0
    for field, item in value.items():
        if field in _REASONING:
            reasoning = max(reasoning, _generated_size(item, field))
        elif field in _GENERATED or isinstance(item, dict | list):
            size += _generated_size(item, field)
    return size + reasoning
