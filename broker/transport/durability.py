"""Whether a Redis will keep what it is given. Read from INFO, since hosted servers block CONFIG."""

import os
from typing import Any

from interlock.schemas.errors import ConfigurationError
from interlock.schemas.text import unquoted

OLDEST_REDIS = (7, 0)


def is_managed() -> bool:
    """The host keeps the data by means other than an append-only file."""
    setting = unquoted(os.environ.get("INTERLOCK_DURABILITY", "")).lower()
    if setting not in ("", "managed"):
        raise ConfigurationError(f"INTERLOCK_DURABILITY must be `managed` or unset, not {setting!r}")
    return bool(setting)


def durability_problems(info: dict[str, Any]) -> list[str]:
    problems = []
    if not (is_managed() or info.get("aof_enabled")):
        problems.append(
            "it keeps no append-only file (set `appendonly yes` and `appendfsync always`, or "
            "INTERLOCK_DURABILITY=managed if its host keeps the data in another way)"
        )
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        problems.append(f"its policy {info['maxmemory_policy']} may evict runs (set `maxmemory-policy noeviction`)")
    return problems


def is_too_old(info: dict[str, Any]) -> bool:
    return tuple(int(part) for part in str(info["redis_version"]).split(".")[:2]) < OLDEST_REDIS
