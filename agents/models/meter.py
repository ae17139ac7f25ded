"""What a model call has used so far. A provider reports that only at the end, and bills a call that is cut short."""

import asyncio
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec
from msgspec import structs

from interlock.models.prices import Metered, Tariff
from interlock.models.tab import running_tab
from interlock.schemas.codec import encode
from interlock.schemas.limits import MAX_REPLY_BYTES, check_size
from interlock.schemas.messages import LLMResponse, Message, ToolSpec, Usage
from interlock.schemas.spending import Charge

BYTES_PER_TOKEN = 4
# A server may send the same reasoning under several of these.
_REASONING = frozenset({"reasoning", "reasoning_content", "reasoning_details"})
_GENERATED = _REASONING | {"content", "text", "refusal", "thinking", "summary", "arguments", "input", "partial_json"}
_NOTHING = Metered(input=0, output=0)


def estimated_tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


class Meter:
    """One call of `llm`. An adapter that wraps others may make several requests for it, as to fall back.

    For a request that is cut short, it estimates from the bytes sent and received.
    """

    def __init__(self, messages: Sequence[Message], tools: Sequence[ToolSpec], llm: object = None) -> None:
        self.llm = llm
        self._sent = messages, tools
        self.received = 0
        self.requests: list[Consumption] = []
        self.reply: object = None

    def estimate(self, received: int) -> Usage:
        read, written = estimated_tokens(len(encode(self._sent))), estimated_tokens(received)
        return Usage(total_tokens=read + written, input_tokens=read, output_tokens=written, cost=None)

    def read(self) -> Usage:
        return self.requests[-1].read() if self.requests else self.estimate(self.received)

    def __enter__(self) -> None:
        """Around the call, which sets `reply` if it gets one."""
        self._token = running_meter.set(self)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        running_meter.reset(self._token)
        del self._token  # which holds the context
        self.put_on_tab(cut_short=isinstance(error, asyncio.CancelledError | TimeoutError))

    def put_on_tab(self, *, cut_short: bool = False) -> None:
        if tab := running_tab.get():
            tab.charges.extend(self.charges(cut_short=cut_short))

    def escapes_budget(self) -> str | None:
        """Why the tenant's budget cannot count this call, if it has one."""
        charges = self.charges() if (tab := running_tab.get()) and tab.budgeted else ()
        unpriced = [each.model for each in charges if each.counts.unpriced_calls and not each.counts.estimated_calls]
        if not unpriced:
            return None
        return f"the tenant has a cost_per_month, but {unpriced[0]} reports no usage or has no known price"

    def charges(self, *, cut_short: bool = False) -> list[Charge]:
        """A request that was turned away costs nothing, but a reply that broke off does."""
        billed = [each for each in self.requests if each.is_billed]
        answers, name = [each for each in billed if each.answered], model_name(self.llm)
        if not isinstance(self.reply, LLMResponse):
            if not self.requests and (cut_short or self.received):
                return [Charge.of_model(name, self.read(), estimated=True)]
            return [each.charge() for each in billed]
        usage = self.reply.usage
        if not answers:
            free = usage is None and getattr(self.llm, "costs_nothing", False)
            return [*(each.charge() for each in billed), Charge.of_model(name, Usage() if free else usage)]
        # The wrapper of one answer may have put a price on it.
        return [each.charge(usage if answers == [each] else None) for each in billed]


def model_name(llm: object) -> str:
    name = getattr(llm, "model", None)
    return name if isinstance(name, str) and name else type(llm).__name__


running_meter: ContextVar[Meter | None] = ContextVar("interlock_meter", default=None)


class Consumption:
    """What one request to a remote model has used, kept up to date for when it is cut short."""

    def __init__(self, tariff: Tariff, meter: Meter) -> None:
        self.reported: Callable[[], Metered] | None = None
        self.size = 0
        self.accepted = self.answered = False
        self.abandoned = False  # the server had begun, and its reply did not arrive
        self._metered: Metered | None = None
        self._final: Usage | None = None
        self._tariff = tariff
        # A long call outlives the young collections, so a cycle would keep it in memory long after its end.
        self._meter: Meter = weakref.proxy(meter)
        meter.requests.append(self)

    def add(self, received: dict[str, Any]) -> None:
        """Counts an event or a whole body. Only here can a model be stopped that reasons without end."""
        # The Responses API sends each piece as a delta, and then again with its part, its item and the whole.
        repeats = str(received.get("type")).startswith("response.")
        size = _generated_size(received.get("delta"), "text") if repeats else _generated_size(received)
        self.size += size
        self._meter.received += size
        check_size("the model's reply", self.size, MAX_REPLY_BYTES)

    def finish(self, metered: Metered) -> Usage | None:
        """Takes the server's last word, which holds even if the reply cannot be used."""
        self._metered, self.reported = metered, None
        # No call uses no tokens: zeros are how some servers say that they do not count.
        if metered.input or metered.output or metered.total or metered.cost is not None:
            self._final = self._tariff.usage(metered)
        return self._final

    @property
    def is_billed(self) -> bool:
        return bool(self.answered or self.abandoned or self.size or self._final or self._so_far().input)

    def read(self) -> Usage:
        if self._final is not None:
            return self._final
        so_far, estimate = self._so_far(), self._meter.estimate(self.size)
        read, written = so_far.input or estimate.input_tokens, max(so_far.output, estimate.output_tokens)
        return self._tariff.usage(structs.replace(so_far, input=read, output=written, total=0, cost=None))

    def charge(self, usage: Usage | None = None) -> Charge:
        """Under the name that the server gave, which is that of the model behind an alias."""
        model = self._so_far().model or self._tariff.model
        if self.answered or self._final:
            return Charge.of_model(model, usage or self._final)
        return Charge.of_model(model, self.read(), estimated=True)

    def _so_far(self) -> Metered:
        with suppress(msgspec.ValidationError):
            return self._metered or (self.reported() if self.reported else _NOTHING)
        return _NOTHING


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
