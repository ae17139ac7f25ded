"""Dramatiq's `Consumer`, over a prefetcher."""

import asyncio
import logging
import queue
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from dramatiq import Consumer, Message, MessageProxy
from dramatiq.errors import DecodeError

from interlock.broker.queue.prefetcher import Prefetcher
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.stores.lanes import Delivery, from_body
from interlock.broker.transport.loop_thread import LoopThread
from interlock.schemas.errors import InterlockError
from interlock.schemas.limits import MAX_DELIVERIES

log = logging.getLogger("interlock.worker")

# Redis may be down when a worker stops. What could not be given back is reclaimed after its lease.
CLOSE_TIMEOUT = 3.0


class StreamMessage(MessageProxy):
    def __init__(self, message: Message[object], *deliveries: Delivery) -> None:
        super().__init__(message)
        self.deliveries = deliveries


class StreamsConsumer(Consumer):
    """Serves an ordinary Dramatiq queue, with at most `capacity` messages unacknowledged."""

    def __init__(
        self,
        loop_thread: LoopThread,
        scheduler: Scheduler,
        *,
        queue_name: str,
        lanes: Sequence[str],
        capacity: int,
        timeout_ms: int,
    ) -> None:
        self._queue_name = queue_name
        self._loop_thread = loop_thread
        self._scheduler = scheduler
        self._timeout = timeout_ms / 1000
        # Not a SimpleQueue: its timed `get` can block for ever in a process that was frozen past the timeout.
        self._arrived: queue.Queue[Delivery] = queue.Queue()
        self._closed = False

        async def open_prefetcher() -> Prefetcher:
            return scheduler.open_prefetcher(lanes, capacity, self._arrived.put)

        self._prefetcher = loop_thread.run(open_prefetcher())

    def __next__(self) -> MessageProxy | None:
        try:
            return self._open(self._arrived.get(timeout=self._timeout))
        except queue.Empty:
            return None

    def ack(self, message: MessageProxy) -> None:
        (delivery,) = _deliveries(message)
        self._settle(delivery, self._scheduler.lanes.ack(delivery))

    def nack(self, message: MessageProxy) -> None:
        # Dramatiq has logged why, at a level that suits the cause: an exception in `throws` is no trouble.
        self._bury(_deliveries(message)[0], "rejected by its actor", logging.INFO)

    def requeue(self, messages: Iterable[MessageProxy]) -> None:
        async def give_back(deliveries: list[Delivery]) -> None:
            try:
                await asyncio.wait_for(asyncio.gather(*map(self._scheduler.lanes.give_back, deliveries)), CLOSE_TIMEOUT)
            finally:
                for delivery in deliveries:
                    self._prefetcher.release(delivery)

        with suppress(TimeoutError):
            self._loop_thread.run(give_back([each for message in messages for each in _deliveries(message)]))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with suppress(TimeoutError, InterlockError):
                self._loop_thread.run(
                    asyncio.wait_for(self._scheduler.close_prefetcher(self._prefetcher), CLOSE_TIMEOUT)
                )

    def _open(self, delivery: Delivery) -> MessageProxy | None:
        if delivery.deliveries > MAX_DELIVERIES:
            self._bury(delivery, f"its worker died {MAX_DELIVERIES} times")
            return None
        try:
            message = Message.decode(from_body(delivery.body))
            # Dramatiq checks no types, and its consumer thread fails on a wrong one at every delivery.
            msgspec.convert((message.actor_name, message.options), tuple[str, dict[str, Any]])
        except (DecodeError, ValueError, RecursionError):
            self._bury(delivery, "not a Dramatiq message")
            return None
        # A timer has done the waiting. Dramatiq would hold a message with an `eta` in memory.
        message.options.pop("eta", None)
        return StreamMessage(message.copy(queue_name=self._queue_name), delivery)

    def _bury(self, delivery: Delivery, reason: str, level: int = logging.WARNING) -> None:
        log.log(level, "entry %s of %s is a dead letter: %s", delivery.entry.id, delivery.entry.lane, reason)
        self._settle(delivery, self._scheduler.lanes.bury(delivery, reason))

    def _settle(self, delivery: Delivery, work: Awaitable[None]) -> None:
        async def settle() -> None:
            try:
                await work
            finally:
                self._prefetcher.release(delivery)

        self._loop_thread.run(settle())


class HandOffConsumer(StreamsConsumer):
    """Serves a stage. Its actor passes deliveries to the event loop, where each step's commit acknowledges it."""

    def ack(self, message: MessageProxy) -> None:
        """Dramatiq calls this when the actor returns, which is before the step has run."""

    def nack(self, message: MessageProxy) -> None:
        """Some middleware refused the message. A step cannot be dropped, so it comes back later."""
        for delivery in _deliveries(message):
            self._settle(delivery, self._scheduler.lanes.give_back(delivery, delay_ms=1000))

    def _open(self, delivery: Delivery) -> MessageProxy:
        """One message takes all that have arrived, since each costs two changes of thread."""
        name, all_here = self._queue_name, (delivery, *(self._arrived.get() for _ in range(self._arrived.qsize())))
        return StreamMessage(Message(name, name, all_here, {}, {}, delivery.entry.id), *all_here)


def _deliveries(message: MessageProxy) -> tuple[Delivery, ...]:
    assert isinstance(message, StreamMessage)
    return message.deliveries
