"""Whether a Redis will keep what it is given. Read from INFO, since hosted servers block CONFIG."""

from typing import Any

OLDEST_REDIS = (7, 0)


def durability_problems(info: dict[str, Any]) -> list[str]:
    problems = []
    if not info.get("aof_enabled"):
        problems.append("it keeps no append-only file (set `appendonly yes` and `appendfsync always`)")
    if info.get("maxmemory_policy", "noeviction") != "noeviction":
        problems.append(f"its policy {info['maxmemory_policy']} may evict runs (set `maxmemory-policy noeviction`)")
    return problems


def is_too_old(info: dict[str, Any]) -> bool:
    return tuple(int(part) for part in str(info["redis_version"]).split(".")[:2]) < OLDEST_REDIS
