"""Holds a start back until replicas have it, so that a failover cannot forget it and run the tool again."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from interlock.broker.link import Link
from interlock.broker.scripts import load_script
from interlock.schemas.codec import encode
from interlock.schemas.ids import partition_of
from interlock.schemas.run import Run, decode_run

log = logging.getLogger("interlock.redis")

_FRESH_FOR = 1.0
_WAIT_MS = 1000
_AT_ONCE = 512


class _Round:
    """The starts that share one WAIT."""

    def __init__(self) -> None:
        self.runs: list[str] = []
        self.over = False
        self.states: list[bytes] | None = None


class Replicas:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._in_memory = link.address.in_memory
        self._alone_until: dict[int, float] = defaultdict(float)
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._boarding: dict[int, _Round] = {}
        self._warned_at = -60.0

    async def safe_head(self, run_id: str) -> tuple[bool, Run | None]:
        """Whether Redis replicates, and if so the run as a failover would leave it. Waits as long as that takes."""
        partition = partition_of(run_id)
        while not self._in_memory and time.monotonic() >= self._alone_until[partition]:
            round = self._boarding.get(partition)
            if round is None or len(round.runs) == _AT_ONCE:
                round = self._boarding[partition] = _Round()
            place = len(round.runs)
            round.runs.append(run_id)
            async with self._turns[partition]:
                if not round.over:
                    round.over = True
                    if self._boarding.get(partition) is round:
                        del self._boarding[partition]
                    round.states = await self._try(partition, round.runs)
            if round.states == []:
                break
            if round.states is not None:
                return True, decode_run(state) if (state := round.states[place]) else None
        return False, None

    async def _try(self, partition: int, runs: list[str]) -> list[bytes] | None:
        try:
            connection = await self._link.borrow(self._link.prefix(partition))
            try:
                return await self._confirm(connection, partition, runs)
            finally:
                await self._link.release(connection)
        except (RedisError, OSError) as error:
            if time.monotonic() - self._warned_at > 10:
                self._warned_at = time.monotonic()
                log.warning("tools wait to start until the replicas of %s answer (%s)", self._link.address, error)
        await asyncio.sleep(0.1)
        # A borrowed connection follows no redirection. An ordinary call finds out where the partition is now.
        with suppress(RedisError):
            await self._link.call("load", partition, {"run": runs[0]})
        return None

    async def _confirm(self, connection: AbstractConnection, partition: int, runs: list[str]) -> list[bytes]:
        """The runs' states, or nothing from a server that takes no part in replication."""
        lines = (await _ask(connection, "INFO", "replication", "stats")).decode().splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        needed = replicas_needed(info)
        if needed is None:
            self._alone_until[partition] = time.monotonic() + _FRESH_FOR
            return []
        prefix = self._link.prefix(partition)
        inputs = [encode({"run": run}) for run in runs]
        _, replies = await _ask(
            connection, "EVAL", load_script("confirm_start").source, 2, f"{prefix}a", f"{prefix}b", *inputs
        )
        if refusals := [reason for ok, reason in replies if not ok]:
            raise RedisError(refusals[0].decode(errors="replace"))
        if needed and (answered := await _ask(connection, "WAIT", needed, _WAIT_MS)) < needed:
            raise RedisError(f"{answered} of {needed} did")
        return [state for _, state in replies]


def replicas_needed(info: dict[str, str]) -> int | None:
    """None for a server on its own. 0 for one just promoted, which may lack a start that its predecessor took."""
    if connected := int(info.get("connected_slaves", 0)):
        return connected
    if info.get("role") == "master" and info.get("repl_backlog_active", "0") == "0":
        return None
    # A primary that has fed a replica and now has none may be the one that was cut off and replaced.
    return 1 if int(info.get("sync_full", 0)) + int(info.get("sync_partial_ok", 0)) else 0


async def _ask(connection: AbstractConnection, *command: Any) -> Any:
    if not connection.is_connected:  # sending would connect again, perhaps to another server
        raise RedisError("the connection was closed")
    await connection.send_command(*command)
    return await connection.read_response()
