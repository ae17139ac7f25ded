"""A Dramatiq broker on Redis streams and consumer groups."""

import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from dramatiq import Broker, Consumer, Message, Middleware
from dramatiq.common import q_name
from dramatiq.errors import BrokerConnectionError, QueueJoinTimeout

from interlock.broker.queue.consumer import HandOffConsumer, StreamsConsumer
from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.queue.watchdog import Watchdog
from interlock.broker.stores.lanes import DeadLetter, LaneStore, to_body
from interlock.broker.transport.loop_thread import LoopThread, client_loop
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas.address import Address
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.limits import DEFAULT_LEASE
from interlock.schemas.steps import Send

T = TypeVar("T")

_QUEUE_PARTITION = 0


class HandOff(NamedTuple):
    lanes: Sequence[str]
    capacity: int


class StreamsBroker(Broker):
    """Messages stay in their stream until acknowledged; one whose worker falls silent for `lease` seconds moves on.

    Delayed messages wait in Redis, not in a worker's memory. Nothing connects before the first use.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str = "interlock",
        lease: float = DEFAULT_LEASE,
        middleware: list[Middleware] | None = None,
    ) -> None:
        super().__init__(middleware=middleware)
        self.address = Address(url, namespace)
        self.lease = lease
        self.hand_offs: dict[str, HandOff] = {}
        self._lock = threading.Lock()
        self.watchdog: Watchdog | None = None
        self._running: tuple[LoopThread, Scheduler] | None = None
        self._producer: tuple[LoopThread, ScriptRunner] | None = None

    def declare_queue(self, queue_name: str) -> None:
        if queue_name not in self.queues:
            self.emit_before("declare_queue", queue_name)
            self.queues[queue_name] = None
            self.emit_after("declare_queue", queue_name)

    def enqueue(self, message: Message[Any], *, delay: int | None = None) -> Message[Any]:
        self.emit_before("enqueue", message, delay)
        send = Send(_lane(message.queue_name), to_body(message.encode()))
        self._call(lambda lanes: lanes.send(_QUEUE_PARTITION, send, delay_ms=int(delay or 0)))
        self.emit_after("enqueue", message, delay)
        return message

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 30000) -> Consumer:
        try:
            loop_thread, scheduler = self.running()
        except RedisUnavailableError as error:
            raise BrokerConnectionError(str(error)) from error
        kind = HandOffConsumer if queue_name in self.hand_offs else StreamsConsumer
        lanes, capacity = self.hand_offs.get(queue_name) or ([_lane(queue_name)], prefetch)
        return kind(loop_thread, scheduler, queue_name=queue_name, lanes=lanes, capacity=capacity, timeout_ms=timeout)

    def flush(self, queue_name: str) -> None:
        """Drops an ordinary queue's messages. A stage's steps are never dropped: that would strand their runs."""
        self._call(lambda lanes: lanes.flush(_QUEUE_PARTITION, _lane(queue_name)))

    def flush_all(self) -> None:
        for queue_name in self.queues:
            self.flush(queue_name)

    def join(self, queue_name: str, *, timeout: int | None = None) -> None:
        """Waits until an ordinary queue has nothing waiting, delayed or in progress. `timeout` is in ms."""
        started = time.monotonic()
        while self._call(lambda lanes: lanes.size(_QUEUE_PARTITION, _lane(queue_name))):
            if timeout is not None and (time.monotonic() - started) * 1000 >= timeout:
                raise QueueJoinTimeout(queue_name)
            time.sleep(0.02)

    def dead_letters(self, queue_name: str, *, limit: int = 1000) -> list[DeadLetter]:
        letters = self._call(lambda lanes: lanes.dead_letters(_QUEUE_PARTITION, limit=limit))
        return [letter for letter in letters if letter.lane == _lane(queue_name)]

    def running(self) -> tuple[LoopThread, Scheduler]:
        """The worker's event loop and scheduler, which start with the first consumer."""
        with self._lock:
            if self._running is None:
                scheduler = Scheduler(self.address, lease=self.lease)
                loop_thread = LoopThread("interlock-worker")
                try:
                    loop_thread.run(scheduler.start())
                except BaseException:
                    _stop(loop_thread, scheduler)
                    raise
                self._running, self.watchdog = (loop_thread, scheduler), Watchdog(loop_thread, scheduler)
            return self._running

    def close(self) -> None:
        with self._lock:
            running, producer, self._running, self._producer = self._running, self._producer, None, None
            watchdog, self.watchdog = self.watchdog, None
        if watchdog is not None:
            watchdog.stop()
        if running is not None:
            _stop(*running)
        if producer is not None and producer[0] is client_loop():
            producer[0].run(producer[1].close())

    def _call(self, work: Callable[[LaneStore], Awaitable[T]]) -> T:
        loop_thread = client_loop()

        async def call() -> T:
            # A forked process has a new loop thread and cannot use its parent's connections.
            if self._producer is None or self._producer[0] is not loop_thread:
                self._producer = (loop_thread, ScriptRunner(self.address))
            return await work(LaneStore(self._producer[1]))

        try:
            return loop_thread.run(call())
        except RedisUnavailableError as error:
            raise BrokerConnectionError(str(error)) from error


def _lane(queue_name: str) -> str:
    return f"queue:{q_name(queue_name)}"


def _stop(loop_thread: LoopThread, scheduler: Scheduler) -> None:
    loop_thread.run(scheduler.close())
    loop_thread.close()
