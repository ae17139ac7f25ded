"""Which Redis, and which namespace in it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import unquoted

_NAMESPACE = re.compile(r"[A-Za-z0-9_.-]{1,64}")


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
        url = unquoted(self.given_url or os.environ.get("REDIS_URL", ""))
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
