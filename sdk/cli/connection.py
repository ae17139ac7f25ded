"""Finding Redis: a flag, then the environment, then the data folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from interlock.cli import options
from interlock.cli.process import data_folder
from interlock.cli.process.data_folder import DataFolder
from interlock.client.blocking import Client
from interlock.client.inspection import checked_url
from interlock.schemas.errors import ConfigurationError, RedisUnavailableError

DEFAULT_NAMESPACE = "interlock"


@dataclass(frozen=True)
class Location:
    url: str
    namespace: str
    local: bool


def locate(redis_url: str | None, namespace: str | None = None) -> Location | None:
    """The folder's namespace and secret key belong to the folder's Redis, so no other server gets them."""
    given, folder = checked_url(redis_url), DataFolder()
    try:
        kept = folder.read(data_folder.REDIS_URL)
    except ConfigurationError:
        if not given:
            raise
        kept = None
    if kept and given in ("", kept):
        folder.export_secret_key()
        return Location(kept, namespace or folder.read(data_folder.NAMESPACE) or DEFAULT_NAMESPACE, local=True)
    return Location(given, namespace or DEFAULT_NAMESPACE, local=False) if given else None


def export_redis_url(redis_url: str | None) -> bool:
    """Hands the Redis to an app that is yet to be loaded. True if a flag chose it over the environment."""
    chosen = bool(redis_url) and redis_url != os.environ.get("REDIS_URL")
    if location := locate(redis_url):
        os.environ["REDIS_URL"] = location.url
    return chosen


@dataclass(frozen=True)
class Where:
    """The options of a command that talks to Redis."""

    redis_url: options.RedisUrl = None
    namespace: options.Namespace = None

    @contextmanager
    def connect(self) -> Iterator[Client]:
        location = locate(self.redis_url, self.namespace)
        if location is None:
            raise ConfigurationError(
                "no Redis to talk to; set REDIS_URL, pass --redis-url, or run `interlock dev MODULE:APP` in this folder"
            )
        tenant = self.tenant if isinstance(self, Within) else None
        try:
            with Client(location.url, namespace=location.namespace, tenant=tenant, channel="cli") as client:
                yield client
        except RedisUnavailableError as error:
            if location.local and not error.public:
                raise RedisUnavailableError(
                    f"this folder's Redis does not answer; start it with `interlock dev MODULE:APP` ({error})"
                ) from None
            raise


@dataclass(frozen=True)
class Within(Where):
    """The same, for a command that can be confined to a tenant."""

    tenant: options.TenantName = None
