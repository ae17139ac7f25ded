"""Reaches the primary that holds a key, whether it stands alone, is watched by sentinels, or is part of a cluster.

Nothing here sends a command again after a lost reply: `ScriptRunner` does, and only what is safe to send twice.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from itertools import count
from typing import Any, cast
from weakref import WeakValueDictionary

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.client import PubSub
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.connection import AbstractConnection, Connection
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from interlock.broker.transport.movable_time import movable_times
from interlock.broker.transport.urls import Target, read_url
from interlock.schemas.address import Address
from interlock.schemas.errors import ConfigurationError

SOCKET_TIMEOUT = 10.0
MAX_CONNECTIONS = 256
_SENTINEL_TIMEOUT = 2.0
_ASK_SENTINELS_EVERY = 1.0
_COUNT_REPLICAS_EVERY = 10.0
_POLL_TIMEOUT = 0.5
_DEFAULTS: dict[str, Any] = {"protocol": 2, "socket_timeout": SOCKET_TIMEOUT}
_POOL: dict[str, Any] = {"max_connections": MAX_CONNECTIONS, "timeout": None}

_memory_servers: WeakValueDictionary[str, Any] = WeakValueDictionary()


class Server:
    """One server. It is asked once whether it belongs to a cluster, where some keys would work and others not."""

    default_partitions = 1
    shards_notices = False

    def __init__(self, redis: Redis, *, checked: bool = False) -> None:
        self.redis = redis
        self._checked = checked

    def tag(self, partition: int) -> str:
        return str(partition)

    async def execute(self, *command: Any) -> Any:
        await self._prepare()
        return await self.redis.execute_command(*command)

    async def borrow(self, key: str) -> AbstractConnection:
        """To be released with no reply unread. It follows no redirection: only `execute` finds a key's new place."""
        await self._prepare()
        return await self.redis.connection_pool.get_connection()  # type: ignore[no-any-return]

    async def release(self, connection: AbstractConnection) -> None:
        await self.redis.connection_pool.release(connection)

    async def disconnect_idle(self) -> None:
        await self.redis.connection_pool.disconnect(inuse_connections=False)

    async def on_primaries(self, *command: Any) -> list[Any]:
        return [await self.execute(*command)]

    async def server_of(self, key: str) -> str:
        """The same for the keys that one primary holds."""
        return ""

    async def is_being_replaced(self, connection: AbstractConnection, *, replicas: int) -> bool:
        """Whether a failover is under way that would drop what this primary and so many of its replicas have."""
        return False

    @asynccontextmanager
    async def subscriber(self, key: str) -> AsyncIterator[PubSub]:
        async with self.redis.pubsub() as pubsub:
            yield pubsub

    async def close(self) -> None:
        await self.redis.aclose()

    async def _prepare(self) -> None:
        if not self._checked and (await self.redis.info("cluster")).get("cluster_enabled"):
            raise ConfigurationError(
                "this Redis is a node of a cluster; start its URL with redis+cluster:// (rediss+cluster:// for TLS)"
            )
        self._checked = True


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Waits for a free connection where redis-py's own would raise."""


class WatchedServer(Server):
    """Whichever server the sentinels name."""

    def __init__(self, target: Target) -> None:
        options = _with_ssl_flag(target)
        tls = {name: value for name, value in options.items() if name.startswith("ssl")}
        timeouts = {"socket_timeout": _SENTINEL_TIMEOUT, "socket_connect_timeout": _SENTINEL_TIMEOUT}
        self._sentinels = Sentinel(target.seeds, sentinel_kwargs=_DEFAULTS | timeouts | tls | target.sentinel_login)
        self._pool = _SentinelPool(target.service, self._sentinels, **_POOL | options)  # type: ignore[no-untyped-call]
        self._watcher: asyncio.Task[None] | None = None
        self._service = target.service
        self._replicas_known = 0
        self._counted_at = -math.inf
        self._silent_until: dict[Redis, float] = {}
        super().__init__(Redis.from_pool(self._pool))

    async def is_being_replaced(self, connection: AbstractConnection, *, replicas: int) -> bool:
        """A forced failover promotes one replica while the others go on confirming the old primary's writes.

        Only the sentinel that leads it knows, so all are asked; but not while every replica that they know confirms.
        """
        if replicas >= self._replicas_known and time.monotonic() - self._counted_at < _COUNT_REPLICAS_EVERY:
            self._replicas_known = replicas
            return False
        states = [state for state in await asyncio.gather(*map(self._poll, self._sentinels.sentinels)) if state]
        if not states:
            return False
        self._replicas_known, self._counted_at = max(state["num-slaves"] for state in states), time.monotonic()
        assert isinstance(connection, Connection)
        naming_it = [state for state in states if (state["ip"], state["port"]) == (connection.host, connection.port)]
        newest = max(state["config-epoch"] for state in states)
        replaced = all(state["config-epoch"] < newest for state in naming_it)
        return replaced or any("failover_in_progress" in state["flags"] for state in naming_it)

    async def _poll(self, sentinel: Redis) -> dict[str, Any] | None:
        """One that is silent is left out for a while, or it would slow every write."""
        if time.monotonic() >= self._silent_until.get(sentinel, 0):
            try:
                async with asyncio.timeout(_POLL_TIMEOUT):
                    return cast("dict[str, dict[str, Any]]", await sentinel.sentinel_masters()).get(self._service)
            except TimeoutError:
                self._silent_until[sentinel] = time.monotonic() + _COUNT_REPLICAS_EVERY
            except (exceptions.RedisError, OSError):
                pass
        return None

    async def close(self) -> None:
        if self._watcher is not None:
            await stop_task(self._watcher)
        await super().close()
        await self._sentinels.aclose()

    async def _prepare(self) -> None:
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """A replaced primary may hang, or go on taking writes that will be thrown away. Neither raises an error."""
        known = None
        while True:
            with suppress(exceptions.RedisError, OSError):
                before = known or self._pool.master_address
                known = await self._pool.get_master_address()  # type: ignore[no-untyped-call]
                if before not in (None, known):
                    await self._pool.disconnect(inuse_connections=True)
            await asyncio.sleep(_ASK_SENTINELS_EVERY)


class Cluster:
    """redis-py follows redirections, and reads the slot map again when a node fails."""

    default_partitions = 16
    shards_notices = True

    def __init__(self, target: Target) -> None:
        self._options = _with_ssl_flag(target)
        # This pool raises when it is full. A runner needs at most one connection for each script and partition.
        options: dict[str, Any] = {"max_connections": 2**16} | self._options
        try:
            self.redis = RedisCluster(
                startup_nodes=[ClusterNode(*seed) for seed in target.seeds],
                retry=Retry(NoBackoff(), 0),
                require_full_coverage=False,
                dynamic_startup_nodes=False,  # the URL's names may outlast every address that they stood for
                **options,
            )
        except TypeError as error:
            raise ConfigurationError(f"the Redis URL has an option that a cluster does not take ({error})") from None
        self._lenders: dict[AbstractConnection, ClusterNode] = {}

    def tag(self, partition: int) -> str:
        return spread_tag(partition)

    async def execute(self, *command: Any) -> Any:
        with _as_redis_errors():
            return await self.redis.execute_command(*command)

    async def borrow(self, key: str) -> AbstractConnection:
        node = await self._node(key)
        connection = node.acquire_connection()
        self._lenders[connection] = node
        try:
            await node.disconnect_if_needed(connection)
            await connection.connect()
        except BaseException:
            await self.release(connection)
            raise
        return connection

    async def release(self, connection: AbstractConnection) -> None:
        assert isinstance(connection, Connection)
        self._lenders.pop(connection).release(connection)

    async def disconnect_idle(self) -> None:
        """Not needed: a node that has become a replica redirects."""

    async def on_primaries(self, *command: Any) -> list[Any]:
        with _as_redis_errors():
            await self.redis.initialize()
            primaries = self.redis.get_primaries()
            return [await self.redis.execute_command(*command, target_nodes=node) for node in primaries]

    async def server_of(self, key: str) -> str:
        return (await self._node(key)).name

    async def is_being_replaced(self, connection: AbstractConnection, *, replicas: int) -> bool:
        """A node that takes over tells the old primary at once, which then redirects."""
        return False

    @asynccontextmanager
    async def subscriber(self, key: str) -> AsyncIterator[PubSub]:
        """On the node that has the key now."""
        await self.execute("EXISTS", key)  # which follows a redirection
        node = await self._node(key)
        redis = Redis(host=node.host, port=int(node.port), retry=Retry(NoBackoff(), 0), **self._options)
        async with redis, redis.pubsub() as pubsub:
            yield pubsub

    async def close(self) -> None:
        await self.redis.aclose()

    async def _node(self, key: str) -> ClusterNode:
        with _as_redis_errors():
            await self.redis.initialize()
            node = self.redis.get_node_from_key(key)
        assert node is not None
        return node


def connect(address: Address) -> Server | Cluster:
    if address.in_memory:
        return Server(_in_memory(address.url), checked=True)
    target = read_url(address.url)
    if target.kind == "cluster":
        return Cluster(target)
    if target.kind == "sentinel":
        return WatchedServer(target)
    return Server(Redis.from_pool(BlockingConnectionPool(**_DEFAULTS | _POOL | target.options)))


@cache
def spread_tag(partition: int) -> str:
    """A hash tag whose slot halves the widest gap that the partitions before it have left.

    Bare numbers would bunch: 0 to 15 miss half the nodes of a cluster of eight. Stored keys depend on this rule.
    """
    if partition == 0:
        return "0"
    start = key_slot(b"0") + 16 * int(f"{partition:010b}"[::-1], 2)
    tags = (f"{partition}.{salt}" for salt in count())
    return next(tag for tag in tags if (key_slot(tag.encode()) - start) % REDIS_CLUSTER_HASH_SLOTS < 16)


async def stop_task(task: asyncio.Task[None]) -> None:
    """Cancels until it works: a cancellation that meets a timeout inside redis-py can be swallowed."""
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.1)


def _with_ssl_flag(target: Target) -> dict[str, Any]:
    options = _DEFAULTS | target.options
    if options.pop("connection_class", None):
        options["ssl"] = True
    return options


@contextmanager
def _as_redis_errors() -> Iterator[None]:
    """redis-py's cluster errors are no `RedisError`, and hide a refused password behind "unreachable"."""
    try:
        yield
    except exceptions.RedisClusterException as error:
        if isinstance(error.__cause__, exceptions.AuthenticationError):
            raise error.__cause__ from None
        raise exceptions.ClusterError(str(error)) from error


def _in_memory(url: str) -> Redis:
    """`memory://<name>` is a fakeredis server in this process, which lasts while anything is connected to it."""
    from fakeredis import FakeAsyncRedis, FakeServer

    server = _memory_servers.setdefault(url, FakeServer(version=(7,)))
    if movable := movable_times.get(url):
        return FakeAsyncRedis(server=server, protocol=2, connection_class=movable.connection_class())
    return FakeAsyncRedis(server=server, protocol=2)
