"""A key from the environment, and the earlier ones that it has replaced."""

import hmac
import os
from collections.abc import Iterable


def keys_from_environment(variable: str) -> tuple[str, list[str]]:
    """The key that writes, and those in `<variable>_FALLBACKS`, which only open and verify."""
    lines = os.environ.get(f"{variable}_FALLBACKS", "").splitlines()
    return os.environ.get(variable, "").strip(), [line.strip() for line in lines if line.strip()]


def key_name(key: str) -> str:
    """Stands for a key in what is stored, and does not give it away."""
    return hmac.new(key.encode(), b"interlock key name", "sha256").hexdigest()[:8]


def named(keys: Iterable[str | None]) -> dict[str, str]:
    return {key_name(key): key for key in keys if key}
