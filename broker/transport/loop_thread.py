"""An event loop in a thread of its own, for callers that are not async."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import uvloop

log = logging.getLogger("interlock.worker")

T = TypeVar("T")


class LoopThread:
    def __init__(self, name: str) -> None:
        self.loop = uvloop.new_event_loop()
        self._closed = False
        self.thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self.thread.start()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def iterate(self, items: AsyncGenerator[T, None]) -> Iterator[T]:
        try:
            while (item := self.run(_next(items))) is not None:
                yield item
        finally:
            self.start(_close(items))

    async def aiterate(self, items: AsyncGenerator[T, None]) -> AsyncIterator[T]:
        """For a caller on another loop."""
        try:
            while (item := await asyncio.wrap_future(self.start(_next(items)))) is not None:
                yield item
        finally:
            self.start(_close(items))

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self._stop)

    def _stop(self) -> None:
        self._closed = True
        self.loop.stop()

    def _serve(self) -> None:
        # Leaving the runner cancels what is still running and closes async generators.
        with asyncio.Runner(loop_factory=lambda: self.loop):
            while not self._closed:
                try:
                    self.loop.run_forever()
                except (SystemExit, KeyboardInterrupt) as error:
                    # asyncio lets these two out of the loop. Whoever awaits the task gets them too, like any error.
                    log.warning("a task or callback raised %s; the event loop goes on", type(error).__name__)


async def _next(items: AsyncGenerator[T, None]) -> T | None:
    return await anext(items, None)


async def _close(items: AsyncGenerator[T, None]) -> None:
    await items.aclose()


class _SharedLoop:
    _loop: LoopThread | None

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def __call__(self) -> LoopThread:
        with self._lock:  # or threads that come first together would each start one
            self._loop = self._loop or LoopThread("interlock-client")
            return self._loop

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._loop = None


# For all sync clients. No user code runs on it, so a tool may call a client without deadlock.
client_loop = _SharedLoop()
