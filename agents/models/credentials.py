"""Which server may have the environment's API key, and keeping credentials out of errors."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import MASK, unquoted

# Local servers take keys such as "x"; masking those would garble every message.
_SHORTEST_SECRET = 8


def checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise ConfigurationError(f"the API key must be text, or a function that returns it, not {type(key).__name__}")
    key = unquoted(key)
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError("the API key holds a line break or a character outside ASCII; copy it again")
    if key != key.strip("\"'"):
        raise ConfigurationError("the API key has a stray quote at one end; remove it")
    return key


def may_have_key(base_url: str, *meant_for: str) -> bool:
    """One process may use several providers of one API, and the key of one must not reach another."""
    url = urlsplit(base_url)
    return any(url[:2] == urlsplit(other)[:2] for other in meant_for) or is_loopback(url.hostname or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def masked(text: str, credentials: Iterable[str]) -> str:
    for credential in credentials:
        # A server echoes the token of "Bearer token" alone.
        for secret in (credential, credential.rpartition(" ")[2]):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, MASK)
    return text
