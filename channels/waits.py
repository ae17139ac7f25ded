"""One wait for all the messages to a destination that is throttled or down, where each would otherwise retry alone."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from interlock.agents.channel import Postponed

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0
_IN_LINE_FOR = 5.0
_APART = 0.02  # so that a long line does not come back all at once


@dataclass
class _Line:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    present: int = 0
    sent_away: int = 0
    backoff: float = 0
    until: float = 0

    def postponement(self) -> Postponed:
        self.sent_away += 1
        wait = max(0, self.until - time.monotonic()) + min(self.sent_away * _APART, _LONGEST_WAIT)
        return Postponed("its destination is throttled or down", retry_after=wait)


class Waits:
    """`asks_for` gives an error's seconds to wait, 0 if it names none, or None if only its message is at fault."""

    def __init__(self, asks_for: Callable[[Exception], float | None]) -> None:
        self._asks_for = asks_for
        self._lines: dict[str, _Line] = {}

    @asynccontextmanager
    async def turn(self, destination: str) -> AsyncIterator[None]:
        """One sender at a time, so one call finds out for all. Raises `Postponed` while the destination waits."""
        line = self._lines.setdefault(destination, _Line())
        line.present += 1
        try:
            await _enter(line)
            try:
                if time.monotonic() < line.until:
                    raise line.postponement()
                line.sent_away = 0
                yield
                line.backoff = 0
            except Exception as error:
                if not isinstance(error, Postponed) and (asked := self._asks_for(error)) is not None:
                    line.backoff = min(max(_FIRST_WAIT, 2 * line.backoff), _LONGEST_WAIT)
                    line.until = time.monotonic() + (asked or line.backoff)
                raise
            finally:
                line.lock.release()
        finally:
            line.present -= 1
            if not line.present and not line.backoff:
                del self._lines[destination]


async def _enter(line: _Line) -> None:
    try:
        async with asyncio.timeout(_IN_LINE_FOR):
            await line.lock.acquire()
    except TimeoutError:
        raise line.postponement() from None
