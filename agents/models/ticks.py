"""All streams of a process move in the same ticks, so that one timer, one wake-up and one write serve them all."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from weakref import WeakValueDictionary

TICK = 0.05
_EARLY = 0.001  # a timer may fire this much before its time


class Tick(dict[Callable[[], None], None]):
    """What is to be called then, in order. Popping a call cancels it."""

    def strike(self, key: tuple[asyncio.AbstractEventLoop, float]) -> None:
        del _ticks[key]
        for call in self:
            call()


# Only its timer holds a tick, so it goes with a loop that closes.
_ticks: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, float], Tick] = WeakValueDictionary()


def at_tick(call: Callable[[], None], *, after: float = 0, offset: float = 0) -> Tick:
    """Calls it `offset` seconds into the first tick that is `after` seconds away. It must not raise."""
    loop = asyncio.get_running_loop()
    due = ((loop.time() + after - offset + _EARLY) // TICK + 1) * TICK + offset
    if (tick := _ticks.get(key := (loop, due))) is None:
        tick = _ticks[key] = Tick()
        loop.call_at(due, tick.strike, key, context=Context())
    tick[call] = None
    return tick
