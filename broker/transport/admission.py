"""Whether a worker may start on a Redis."""

import asyncio
import logging
from typing import Any

from redis.exceptions import RedisError

from interlock.broker.transport.durability import durability_problems, is_too_old
from interlock.broker.transport.needs import refuses_wait, unmet_need
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.broker.transport.trouble import REFUSED_WAIT
from interlock.schemas.address import Address
from interlock.schemas.errors import ConfigurationError

log = logging.getLogger("interlock.redis")


async def check_server(address: Address, *, ephemeral: bool) -> None:
    """Comes before any script of the worker's own, whose failure would not name the cause."""
    if address.in_memory:
        return
    runner = ScriptRunner(address)
    try:
        infos = await _infos_once_loaded(runner)
        if old := next(filter(is_too_old, infos), None):
            raise ConfigurationError(f"Redis at {address} is {old['redis_version']}; Interlock needs 7.0 or newer")
        trouble = await unmet_need(runner)
        if any(info.get("connected_slaves") for info in infos) and await refuses_wait(runner):
            trouble = REFUSED_WAIT
    except (RedisError, OSError) as error:
        raise runner.unreachable(error) from error
    finally:
        await runner.close()
    if trouble:
        raise ConfigurationError(f"cannot use Redis at {address}: {trouble}")
    if not ephemeral and (problems := next(filter(None, map(durability_problems, infos)), None)):
        raise ConfigurationError(
            f"Redis at {address} could lose runs: {' and '.join(problems)}; for tests, pass --ephemeral"
        )


async def _infos_once_loaded(runner: ScriptRunner) -> list[dict[str, Any]]:
    """After a reboot, a worker may be up before Redis has replayed its file."""
    has_said = False
    while True:
        infos = await runner.topology.on_primaries("INFO")
        if not any(info.get("loading") for info in infos):
            return infos
        if not has_said:
            log.warning("Redis at %s is still loading its data; waiting for it", runner.address)
            has_said = True
        await asyncio.sleep(0.2)
