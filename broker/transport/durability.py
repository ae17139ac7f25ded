"""Whether a Redis will keep what it is given. Read from INFO, since hosted servers block CONFIG."""

from typing import Any

from redis.exceptions import ResponseError

from interlock.broker.transport.script_runner import ScriptRunner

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


async def server_infos(runner: ScriptRunner) -> list[dict[str, Any]]:
    """INFO from each primary."""
    return await runner.topology.on_primaries("INFO")


async def fsync_policies(runner: ScriptRunner) -> set[str]:
    """Each primary's `appendfsync`, which INFO leaves out. Empty where CONFIG is refused."""
    try:
        settings = await runner.topology.on_primaries("CONFIG GET", "appendfsync")
    except ResponseError:
        return set()
    return {value for each in settings for value in each.values()}
