"""Finding Redis: a flag, then the environment, then the data folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from interlock.broker.transport.trouble import RedisTroubleError
from interlock.broker.transport.urls import read_url
from interlock.cli.process import data_folder
from interlock.cli.process.data_folder import DataFolder
from interlock.client.blocking import Client
from interlock.schemas.errors import ConfigurationError, RedisUnavailableError

DEFAULT_NAMESPACE = "interlock"


@dataclass(frozen=True)
class Location:
    url: str
    namespace: str
    local: bool


def locate(redis_url: str | None, namespace: str | None = None) -> Location | None:
    """The folder's namespace and secret key belong to the folder's Redis, so no other server gets them."""
    given = (redis_url or "").strip()
    if given:
        read_url(given)
    folder = DataFolder()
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


@contextmanager
def connect(redis_url: str | None, namespace: str | None, tenant: str | None) -> Iterator[Client]:
    location = locate(redis_url, namespace)
    if location is None:
        raise ConfigurationError(
            "no Redis to talk to; set REDIS_URL, pass --redis-url, or run `interlock dev MODULE:APP` in this folder"
        )

    try:
        with Client(location.url, namespace=location.namespace, tenant=tenant, channel="cli") as client:
            yield client
    except RedisUnavailableError as error:
        if location.local and not isinstance(error, RedisTroubleError):
            raise RedisUnavailableError(
                f"this folder's Redis does not answer; start it with `interlock dev MODULE:APP` ({error})"
            ) from None
        raise
