"""Which server may have the environment's API key, and keeping credentials out of errors."""

import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from interlock.schemas.text import MASK

# Local servers take keys such as "x"; masking those would garble every message.
_SHORTEST_SECRET = 8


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
