"""Runs Lua scripts on Redis: batched by loop turn, and sent again when the connection fails."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from typing import Any

from redis import exceptions

from interlock.broker.transport.direct_connections import DirectConnections
from interlock.broker.transport.movable_time import movable_times
from interlock.broker.transport.scripts import arguments_of, load_for_fakeredis, load_script
from interlock.broker.transport.topology import connect
from interlock.broker.transport.trouble import diagnose
from interlock.schemas.address import Address
from interlock.schemas.errors import ConfigurationError, InterlockError, RedisUnavailableError

log = logging.getLogger("interlock.redis")

DIRECTORY = -1
MAX_BATCH = 128
MAX_BATCH_BYTES = 1 << 20

# A server that answers so cannot take the command now, and has done nothing.
_PASSING = ("OOM ", "READONLY", "MISCONF", "NOREPLICAS", "BUSY ", "MASTERDOWN", "CLUSTERDOWN")
PASSING_ERRORS = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
    exceptions.TryAgainError,
    exceptions.ClusterError,
    exceptions.AskError,
)

# A script's arguments for one input (see batch.lua), and its reply.
_Item = tuple[list[bytes], asyncio.Future[Any]]
_FAILED, _DONE = 0, 1


class Moved(Exception):
    """A script has found that its run or session is in the cold store. The argument is its id, and then its pack."""


class ScriptRunner:
    """One event loop's connection to Redis. It keeps trying for `patience` seconds, once it has ever got through."""

    def __init__(self, address: Address, *, patience: float = 30.0) -> None:
        self.address = address
        self.patience = patience
        self._in_memory = address.in_memory
        self.topology = connect(address)
        self._direct = DirectConnections(self.topology)
        self.recovered_at = 0.0
        self._reached = False
        self._queues: dict[tuple[str, int], deque[_Item]] = {}
        self._senders: set[asyncio.Task[None]] = set()
        self._clock_offsets: dict[int, float] = {}
        self._movable_time = movable_times.get(address.url)

    def now(self, partition: int) -> int:
        """The time in ms on the partition's Redis, so that workers with wrong clocks still agree."""
        if self._movable_time is not None:
            return self._movable_time.now()
        offset = self._clock_offsets.get(partition)
        return int(time.time() * 1000 if offset is None else time.monotonic() * 1000 + offset)

    def call(self, script: str, partition: int, input: object) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        arguments = arguments_of(input)
        queue = self._queues.get((script, partition))
        if queue is None:
            queue = self._queues[script, partition] = deque()
            sender = loop.create_task(self._send_all(script, partition, queue))
            self._senders.add(sender)
            sender.add_done_callback(self._senders.discard)
        queue.append((arguments, reply))
        return reply

    def prefix(self, partition: int) -> str:
        """What every key of a partition starts with."""
        tag = "directory" if partition == DIRECTORY else self.topology.tag(partition)
        return f"{self.address.namespace}:{{{tag}}}:"

    async def close(self) -> None:
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)
        await self.topology.close()

    def unreachable(self, error: object) -> InterlockError:
        if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
            return ConfigurationError(f"Redis at {self.address} refused this user; check REDIS_URL ({error})")
        if trouble := diagnose(error):
            return RedisUnavailableError(f"cannot use Redis at {self.address}: {trouble}", str(trouble))
        advice = "it has stopped answering" if self._reached else "start it or fix REDIS_URL"
        return RedisUnavailableError(f"cannot use Redis at {self.address}; {advice} ({error})")

    async def _send_all(self, script: str, partition: int, queue: deque[_Item]) -> None:
        batch: list[_Item] = []
        try:
            while queue:
                batch = _next_batch(queue)
                try:
                    await self._send(script, partition, batch)
                except Exception as error:
                    # Those behind would each wait out the same outage.
                    failed = [*batch, *queue] if isinstance(error, RedisUnavailableError) else batch
                    for _, reply in failed:
                        if not reply.done():
                            reply.set_exception(error)
        finally:
            del self._queues[script, partition]
            for _, reply in (*batch, *queue):
                reply.cancel()

    async def _send(self, script: str, partition: int, batch: list[_Item]) -> None:
        failing_since, pause = None, 0.02
        while batch := [item for item in batch if not item[1].done()]:
            try:
                trouble: object = _resolve(script, batch, await self._evaluate(script, partition, batch))
            except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
                raise self.unreachable(error) from error
            except (*PASSING_ERRORS, exceptions.RedisError) as error:
                if self._reached and not isinstance(error, PASSING_ERRORS) and not _passes(str(error)):
                    raise
                trouble = error
            if trouble is None:
                continue
            if failing_since is None and self._reached:
                failing_since = time.monotonic()
                known = diagnose(trouble)
                failure = "refuses" if known else "is not answering"
                log.warning("Redis at %s %s %s; trying again (%s)", self.address, failure, script, known or trouble)
            if failing_since is None or time.monotonic() - failing_since > self.patience:
                raise self.unreachable(trouble) from (trouble if isinstance(trouble, Exception) else None)
            self.recovered_at = time.monotonic()
            if isinstance(trouble, exceptions.ReadOnlyError) or "READONLY" in str(trouble):
                with suppress(*PASSING_ERRORS):  # the primary has become a replica, and keeps its connections
                    await self._direct.start_afresh(self.prefix(partition))
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)

    async def _evaluate(self, script: str, partition: int, batch: list[_Item]) -> list[Any]:
        source, short = load_for_fakeredis(script) if self._in_memory else load_script(script)
        prefix = self.prefix(partition)
        # Two keys that never exist. Redis Cluster refuses such a call for as long as the slot is migrating, so a
        # script never finds half of its partition gone.
        keys = f"{prefix}a", f"{prefix}s" if self.topology.shards_notices else f"{prefix}b"  # see notices.lua
        arguments = (2, *keys, *(each for arguments, _ in batch for each in arguments))
        try:
            now, replies = await self._direct.execute(
                prefix, ("EVAL" if self._in_memory else "EVALSHA", short, *arguments)
            )
        except exceptions.NoScriptError:
            now, replies = await self.topology.execute("EVAL", source, *arguments)
        self._reached = True
        self._clock_offsets[partition] = now - time.monotonic() * 1000
        return replies  # type: ignore[no-any-return]


class Store:
    """Typed calls to the scripts of one subject."""

    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner


def _passes(error: str) -> bool:
    return any(sign in error for sign in _PASSING)


def _next_batch(queue: deque[_Item]) -> list[_Item]:
    batch: list[_Item] = []
    size = 0
    while queue and len(batch) < MAX_BATCH and size < MAX_BATCH_BYTES:
        batch.append(queue.popleft())
        size += sum(map(len, batch[-1][0]))
    return batch


def _resolve(script: str, batch: list[_Item], replies: list[Any]) -> str | None:
    """Hands out the replies. Returns the reason if some inputs have to be sent again."""
    trouble = None
    for (_, reply), (status, result) in zip(batch, replies, strict=True):
        if reply.done() or status not in (_FAILED, _DONE):
            continue
        if status == _DONE:
            reply.set_result(result)
        elif result.startswith(b"COLD "):
            reply.set_exception(Moved(*result.decode().split(" ", 2)[1:]))
        elif _passes(reason := result.decode(errors="replace")):
            trouble = reason
        else:
            reply.set_exception(InterlockError(f"Redis script {script} failed: {reason}"))
    return trouble
