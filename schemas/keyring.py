"""A key from the environment, and the earlier ones that it has replaced."""

import hmac
import os
from collections.abc import Iterable

from interlock.schemas.text import unquoted


def keys_from_environment(variable: str, given: str | None = None) -> tuple[str, list[str]]:
    """The key that writes, and those in `<variable>_FALLBACKS`, which only open and verify.

    Quotes are no part of a key. But format 1 was written with them, so that spelling is a fallback too.
    """
    typed = (os.environ.get(variable, "") if given is None else given).strip()
    key, listed = unquoted(typed) or typed, os.environ.get(f"{variable}_FALLBACKS", "")
    lines = [typed, *listed.splitlines(), *unquoted(listed).splitlines()]
    spellings = dict.fromkeys(each for line in lines for each in (unquoted(line), line.strip()))
    return key, [each for each in spellings if each not in ("", key)]


def key_name(key: str) -> str:
    """Stands for a key in what is stored, and does not give it away."""
    return hmac.new(key.encode(), b"interlock key name", "sha256").hexdigest()[:8]


def named(keys: Iterable[str | None]) -> dict[str, str]:
    return {key_name(key): key for key in keys if key}
