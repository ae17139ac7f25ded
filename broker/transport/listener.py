"""Pub/sub subscriptions that wake many waiters. Notices are hints: they may be lost, so waiters also poll.

There is one for a whole server. On a cluster there is one for each partition that is in use.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redis.asyncio.client import PubSub
from redis.exceptions import RedisError

from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.broker.transport.topology import stop_task
from interlock.schemas.ids import partition_of

# Called with a notice's text. The text is empty after a reconnection, when notices may have been missed.
Handler = Callable[[bytes], None]

_PING_AFTER = 5.0
_LEAVE_TIMEOUT = 1.0
_MOST_UNHEARD = 10_000


class _Subscription:
    def __init__(self, channels: list[str]) -> None:
        self.channels = channels
        self.tried, self.left = asyncio.Event(), asyncio.Event()
        self.pubsub: PubSub | None = None  # while it is in place
        self.is_leaving = False
        self.task: asyncio.Task[None]


class Listener:
    def __init__(self, runner: ScriptRunner, name: str, *more_names: str) -> None:
        self.name = name
        self._names = name, *more_names
        self._runner = runner
        self._is_sharded = runner.topology.shards_notices
        self._handlers: dict[bytes, list[Handler]] = {b"expect": [self.expect]}
        self.unheard: set[bytes] = set()  # see `expect`
        self._subscriptions: dict[int, _Subscription] = {}

    async def ready(self, partition: int) -> None:
        """Returns once the first attempt to hear this partition has succeeded or failed."""
        partition = partition if self._is_sharded else DIRECTORY
        if partition not in self._subscriptions:
            start = self._runner.prefix(partition) if self._is_sharded else f"{self._runner.address.namespace}:"
            subscription = self._subscriptions[partition] = _Subscription([f"{start}notices:{n}" for n in self._names])
            subscription.task = asyncio.create_task(self._listen_forever(partition, subscription))
        await self._subscriptions[partition].tried.wait()

    def add(self, topic: str, handler: Handler) -> None:
        self._handlers.setdefault(topic.encode(), []).append(handler)

    def hears(self, partition: int) -> bool:
        subscription = self._subscriptions.get(partition if self._is_sharded else DIRECTORY)
        return subscription is not None and subscription.pubsub is not None

    def expect(self, topic: bytes) -> None:
        """Keeps the topic in `unheard` for as long as it is certain that no notice has come for it."""
        partition = partition_of(topic.decode()) if topic and self._is_sharded else DIRECTORY
        if topic and self.hears(partition) and len(self.unheard) < _MOST_UNHEARD:
            self.unheard.add(topic)

    @contextmanager
    def mailbox(self, *topics: str) -> Iterator["Mailbox"]:
        mailbox = Mailbox()
        for topic in topics:
            self.add(topic, mailbox.put)
        try:
            yield mailbox
        finally:
            for topic in topics:
                handlers = self._handlers[topic.encode()]
                handlers.remove(mailbox.put)
                if not handlers:
                    del self._handlers[topic.encode()]

    async def leave(self) -> None:
        """Unsubscribes, and handles every notice that Redis had sent until then. Closing alone would drop those."""
        await asyncio.gather(*map(self._leave, self._subscriptions.values()))

    async def close(self) -> None:
        await asyncio.gather(*(stop_task(each.task) for each in self._subscriptions.values()))

    async def _leave(self, subscription: _Subscription) -> None:
        if (pubsub := subscription.pubsub) is not None:
            with suppress(RedisError, OSError):
                async with asyncio.timeout(_LEAVE_TIMEOUT):
                    subscription.is_leaving = True
                    subscription.left.clear()
                    await (pubsub.sunsubscribe if self._is_sharded else pubsub.unsubscribe)(*subscription.channels)
                    await subscription.left.wait()

    async def _listen_forever(self, partition: int, subscription: _Subscription) -> None:
        while not subscription.is_leaving:
            with suppress(RedisError, OSError):
                await self._listen(partition, subscription)
            subscription.pubsub = None
            self.unheard.clear()
            subscription.tried.set()
            await asyncio.sleep(0.25)

    async def _listen(self, partition: int, subscription: _Subscription) -> None:
        async with self._runner.topology.subscriber(self._runner.prefix(partition)) as pubsub:
            await (pubsub.ssubscribe if self._is_sharded else pubsub.subscribe)(*subscription.channels)
            pinged = False
            while True:
                message = await pubsub.get_message(timeout=_PING_AFTER)
                if message is None:
                    # A connection can die without a sign, as when its server's machine is gone.
                    if pinged:
                        return
                    await pubsub.ping()
                elif message["type"] in ("message", "smessage"):
                    self._dispatch(message["data"])
                elif message["type"] in ("subscribe", "ssubscribe") and message["data"] == len(self._names):
                    subscription.pubsub = pubsub
                    self._subscribed(subscription)
                elif message["type"] in ("unsubscribe", "sunsubscribe") and message["data"] == 0:
                    subscription.left.set()  # or its slot has moved
                    return
                pinged = message is None

    def _dispatch(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            topic, _, text = line.partition(b" ")
            self.unheard.discard(topic)
            for handler in self._handlers.get(topic, ()):
                handler(text)

    def _subscribed(self, subscription: _Subscription) -> None:
        if subscription.tried.is_set():
            self.unheard.clear()
            for handler in [handler for handlers in self._handlers.values() for handler in handlers]:
                handler(b"")
        subscription.tried.set()


class Mailbox:
    def __init__(self) -> None:
        self._notices: list[bytes] = []
        self._waiter: asyncio.Future[None] | None = None

    def put(self, text: bytes) -> None:
        self._notices.append(text)
        self._wake()

    async def take(self, timeout: float) -> list[bytes]:
        """The notices so far; waits up to `timeout` seconds for the first."""
        if not self._notices and timeout > 0:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            alarm = loop.call_later(timeout, self._wake)
            try:
                await self._waiter
            finally:
                alarm.cancel()
        notices, self._notices = self._notices, []
        return notices

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
