"""Reads a Redis URL: one server, a cluster, or a service that sentinels watch."""

import os
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import Connection, parse_url
from redis.exceptions import RedisError

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import unquoted

Kind = Literal["single", "cluster", "sentinel"]

_KINDS: dict[str, Kind] = {"": "single", "cluster": "cluster", "sentinel": "sentinel"}
_FORMS = {
    "single": "redis://localhost:6379/0",
    "cluster": "redis+cluster://host:6379,host:6379",
    "sentinel": "redis+sentinel://host:26379,host:26379/service/0",
}
_SYNONYMS = {"valkey": "redis", "valkeys": "rediss"}
_POOL_OPTIONS = ("connection_class", "max_connections", "timeout")


class Target(NamedTuple):
    """`options` are redis-py's, for a connection to a server that holds data."""

    kind: Kind
    options: dict[str, Any]
    seeds: list[tuple[str, int]]
    service: str
    sentinel_login: dict[str, str]


def read_url(url: str) -> Target:
    """Connects to nothing. Its errors never quote the URL, which may hold a password."""
    if url.startswith(("'", '"')):
        raise ConfigurationError("the Redis URL starts with a quote that has no pair at its end; remove the quotes")
    scheme, _, rest = url.partition("://")
    # For a host that writes REDIS_URL itself. Of an option that is given twice, redis-py takes the first.
    if more := unquoted(os.environ.get("INTERLOCK_REDIS_OPTIONS", "")).lstrip("?"):
        rest += ("&" if "?" in rest else "?") + more
    transport, _, suffix = scheme.lower().partition("+")
    try:
        target = _read(_KINDS[suffix], _SYNONYMS.get(transport, transport), rest)
    except (KeyError, ValueError, TypeError, RedisError):
        form = _FORMS.get(suffix) or " or ".join(_FORMS.values())
        raise ConfigurationError(
            f"the Redis URL is malformed; set REDIS_URL or --redis-url like {form}, "
            "percent-encode any password, and use rediss with ssl_ options"
            + (", also in INTERLOCK_REDIS_OPTIONS" if more else "")
        ) from None
    for option in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if option in target.options and not os.access(target.options[option], os.R_OK):
            raise ConfigurationError(f"cannot read {target.options[option]!r}, the {option} of the Redis URL")
    return target


def _read(kind: Kind, transport: str, rest: str) -> Target:
    parts = urlsplit(f"{transport}://{rest}")
    if transport != "unix" and "@" in rest and "@" not in parts.netloc:
        raise ValueError("a bare / ? or # in a password ends the host early, and its pieces would show in errors")
    seeds, service, login = [], "", {}
    if kind == "single":
        options: dict[str, Any] = dict(parse_url(f"{transport}://{rest}"))
    else:
        user, at, hosts = parts.netloc.rpartition("@")
        seeds = [_seed(host, 6379 if kind == "cluster" else 26379) for host in hosts.split(",")]
        database = parts.path.strip("/")
        if kind == "sentinel":
            service, _, database = database.partition("/")
        options = dict(parse_url(f"{transport}://{user}{at}/{int(database or 0)}?{parts.query}"))
        if transport == "unix" or (options["db"] if kind == "cluster" else not service):
            raise ValueError("a cluster has only database 0, and sentinels need a service's name")
        if kind == "sentinel":
            login = {name: options.pop(f"sentinel_{name}", "") for name in ("username", "password")}
    connection = options.get("connection_class", Connection)
    connection(**{name: value for name, value in options.items() if name not in _POOL_OPTIONS})  # checks the names
    return Target(kind, options, seeds, unquote(service), login)


def _seed(text: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{text.strip()}")
    if not parts.hostname:
        raise ValueError("a host is missing")
    return parts.hostname, parts.port or default_port
