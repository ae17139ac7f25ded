"""All streams of a process move in the same ticks, so that one wake-up and one write serve them all."""

import asyncio

TICK = 0.05


def until_tick(offset: float = 0) -> float:
    return TICK - (asyncio.get_running_loop().time() - offset + 0.001) % TICK + 0.001  # a timer may fire 1 ms early
