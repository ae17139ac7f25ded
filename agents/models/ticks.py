"""All streams of a process move in the same ticks, so that one timer, one wake-up and one write serve them all."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from weakref import WeakValueDictionary

TICK = 0.05
_EARLY = 0.001  # a timer may fire this much before its time


class Tick:
    def __init__(self, loop: asyncio.AbstractEventLoop, due: float) -> None:
        self.calls: dict[Callable[[], None], None] = {}
        self._key = loop, due
        self._timer = loop.call_at(due, self._strike, context=Context())

    def cancel(self, call: Callable[[], None]) -> None:
        if self.calls.pop(call, True) is None and not self.calls:
            self._timer.cancel()
            del _ticks[self._key]

    def _strike(self) -> None:
        del _ticks[self._key]
        calls, self.calls = self.calls, {}
        for call in calls:
            call()


# Its timer holds a tick, so that it goes with a loop that closes.
_ticks: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, float], Tick] = WeakValueDictionary()


def at_tick(call: Callable[[], None], *, after: float = 0, offset: float = 0) -> Tick:
    """Calls it `offset` seconds into the first tick that is `after` seconds away. It must not raise."""
    loop = asyncio.get_running_loop()
    due = ((loop.time() + after - offset + _EARLY) // TICK + 1) * TICK + offset
    if (tick := _ticks.get((loop, due))) is None:
        tick = _ticks[loop, due] = Tick(loop, due)
    tick.calls[call] = None
    return tick
