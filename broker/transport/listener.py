"""One pub/sub subscription that wakes many waiters. Notices are hints: they may be lost, so waiters also poll."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redis.asyncio.client import PubSub
from redis.exceptions import RedisError

from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.broker.transport.topology import stop_task

# Called with a notice's text. The text is empty after a reconnection, when notices may have been missed.
Handler = Callable[[bytes], None]

_PING_AFTER = 5.0
_LEAVE_TIMEOUT = 1.0
_MOST_UNHEARD = 10_000


class Listener:
    def __init__(self, runner: ScriptRunner, name: str, *more_names: str) -> None:
        self.name = name
        self._channels = [f"{runner.address.namespace}:notices:{each}" for each in (name, *more_names)]
        self._runner = runner
        self._handlers: dict[bytes, list[Handler]] = {b"expect": [self.expect]}
        self.unheard: set[bytes] = set()  # see `expect`
        self._tried = asyncio.Event()
        self._left = asyncio.Event()
        self._subscription: PubSub | None = None
        self._task: asyncio.Task[None] | None = None

    async def ready(self) -> None:
        """Returns once the first attempt to subscribe has succeeded or failed."""
        if self._task is None:
            self._task = asyncio.create_task(self._listen_forever())
        await self._tried.wait()

    def add(self, topic: str, handler: Handler) -> None:
        self._handlers.setdefault(topic.encode(), []).append(handler)

    def expect(self, topic: bytes) -> None:
        """Keeps the topic in `unheard` for as long as it is certain that no notice has come for it."""
        if topic and self._subscription is not None and self._tried.is_set() and len(self.unheard) < _MOST_UNHEARD:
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
        if self._subscription is not None:
            with suppress(RedisError, OSError):
                async with asyncio.timeout(_LEAVE_TIMEOUT):
                    await self._subscription.unsubscribe(*self._channels)
                    await self._left.wait()

    async def close(self) -> None:
        if self._task is not None:
            await stop_task(self._task)

    async def _listen_forever(self) -> None:
        while True:
            with suppress(RedisError, OSError):
                await self._listen()
            self._subscription = None
            self.unheard.clear()
            self._tried.set()
            await asyncio.sleep(0.25)

    async def _listen(self) -> None:
        async with self._runner.topology.subscriber(self._runner.prefix(DIRECTORY)) as pubsub:
            await pubsub.subscribe(*self._channels)
            self._subscription, pinged = pubsub, False
            while True:
                message = await pubsub.get_message(timeout=_PING_AFTER)
                if message is None:
                    # A connection can die without a sign, as when its server's machine is gone.
                    if pinged:
                        return
                    await pubsub.ping()
                elif message["type"] == "message":
                    self._dispatch(message["data"])
                elif message["type"] == "subscribe" and message["data"] == len(self._channels):
                    self._subscribed()
                elif message["type"] == "unsubscribe" and message["data"] == 0:
                    self._left.set()
                pinged = message is None

    def _dispatch(self, lines: bytes) -> None:
        for line in lines.split(b"\n"):
            topic, _, text = line.partition(b" ")
            self.unheard.discard(topic)
            for handler in self._handlers.get(topic, ()):
                handler(text)

    def _subscribed(self) -> None:
        self.unheard.clear()
        if self._tried.is_set():
            for handler in [handler for handlers in self._handlers.values() for handler in handlers]:
                handler(b"")
        self._tried.set()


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
