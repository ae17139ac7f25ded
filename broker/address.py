"""Which Redis, and which namespace in it."""

import os
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from redis.asyncio import BlockingConnectionPool, Redis

from interlock.schemas.errors import ConfigurationError

SOCKET_TIMEOUT = 10.0
MAX_CONNECTIONS = 256

_NAMESPACE = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_memory_servers: WeakValueDictionary[str, Any] = WeakValueDictionary()


@dataclass(frozen=True, repr=False)
class Address:
    """`REDIS_URL` is read on first use, so that importing an app needs no settings and connects to nothing."""

    given_url: str | None = None
    namespace: str = "interlock"

    def __post_init__(self) -> None:
        if not _NAMESPACE.fullmatch(self.namespace):
            raise ConfigurationError(f"namespace {self.namespace!r} must be 1 to 64 letters, digits, '_', '.' or '-'")

    @property
    def url(self) -> str:
        url = (self.given_url or os.environ.get("REDIS_URL", "")).strip()
        if not url:
            raise ConfigurationError("no Redis is set: set REDIS_URL, pass redis_url=, or start `interlock dev`")
        return url

    @property
    def in_memory(self) -> bool:
        return self.url.startswith("memory://")

    def __str__(self) -> str:
        """The URL without its password."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def connect(self) -> Redis:
        """A client that never retries by itself: `Link` does, and only what is safe to send twice."""
        if self.in_memory:
            return _in_memory(self.url)
        try:
            pool = BlockingConnectionPool.from_url(
                self.url, protocol=2, socket_timeout=SOCKET_TIMEOUT, max_connections=MAX_CONNECTIONS, timeout=None
            )
        except ValueError as error:
            raise ConfigurationError("the Redis URL is not valid; it should look like redis://host:6379/0") from error
        return Redis.from_pool(pool)


def _in_memory(url: str) -> Redis:
    """`memory://<name>` is a fakeredis server in this process, which lasts while anything is connected to it."""
    from fakeredis import FakeAsyncRedis, FakeServer

    server = _memory_servers.setdefault(url, FakeServer(version=(7,)))
    return FakeAsyncRedis(server=server, protocol=2)
