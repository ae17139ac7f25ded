"""The time of one in-memory Redis, which a test can move. Nothing else in the process sees it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

# By the server's URL. An entry must be there before anything connects.
movable_times: WeakValueDictionary[str, "MovableTime"] = WeakValueDictionary()


class MovableTime:
    """It runs as real time does, except while it is stopped."""

    def __init__(self) -> None:
        self._stopped_at: int | None = None
        self._ahead = time.time_ns() // 10**6 - _monotonic()

    def now(self) -> int:
        """In ms."""
        return self._stopped_at or _monotonic() + self._ahead

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._stopped_at = self.now()
        try:
            yield
        finally:
            self._ahead = self.now() - _monotonic()
            self._stopped_at = None

    def jump_to(self, moment: int) -> None:
        assert self._stopped_at is not None and moment >= self._stopped_at
        self._stopped_at = moment

    def connection_class(self) -> Any:
        """fakeredis takes no clock, so each of its commands is intercepted, also those of scripts."""
        from fakeredis import FakeAsyncRedisConnection

        run_command = self._run_command

        class Connection(FakeAsyncRedisConnection):
            async def _connect(self) -> None:
                await super()._connect()
                socket: Any = self._sock
                socket._run_command = partial(run_command, socket._db, socket._run_command)

        return Connection

    def _run_command(
        self, database: Any, run: Callable[..., Any], handler: Any, command: Any, args: list[bytes], from_script: bool
    ) -> Any:
        """Keys expire by this time, and entry ids tell it. For how long an entry has been idle stays real."""
        if not from_script:
            database.time = self.now() / 1000
        now = round(database.time * 1000)
        if command.name == "time":
            return [b"%d" % (now // 1000), b"%d" % (now % 1000 * 1000)]
        if command.name == "xadd" and (place := _place_of_id(args)) and args[place] == b"*":
            args = [*args[:place], b"%d-*" % now, *args[place + 1 :]]
        return run(handler, command, args, from_script)


def _monotonic() -> int:
    return time.monotonic_ns() // 10**6


def _place_of_id(args: list[bytes]) -> int:
    """In XADD's arguments, where a field's value may be a star too."""
    place = 1
    while (option := args[place].lower()) in (b"nomkstream", b"maxlen", b"minid", b"limit"):
        place += 1 if option == b"nomkstream" else 3 if args[place + 1] in (b"~", b"=") else 2
    return place
