"""What a model call has used so far. A provider reports that only at the end, and bills a call that is cut short."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from interlock.schemas.codec import encode
from interlock.schemas.messages import Message, ToolSpec, Usage

_BYTES_PER_TOKEN = 4


def estimated_tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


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
