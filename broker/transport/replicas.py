"""Holds a tool's start, or a client's acknowledgement, back until a failover could no longer lose the write."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError, ResponseError

from interlock.broker.transport import trouble
from interlock.broker.transport.script_runner import ScriptRunner
from interlock.broker.transport.scripts import arguments_of, load_script
from interlock.broker.transport.trouble import Unconfirmed, diagnose
from interlock.schemas.errors import RedisUnavailableError
from interlock.schemas.ids import partition_of

log = logging.getLogger("interlock.redis")

T = TypeVar("T")
# What to look for once the replicas have caught up: an input of confirm_start.lua.
Proof = dict[str, str]

_FRESH_FOR = 1.0
_WAIT_MS = 1000
_AT_ONCE = 512


class _Round(Struct):
    """The writes that share one WAIT."""

    proofs: list[Proof] = []
    over: bool = False
    found: list[bytes] | None = None
    error: Exception | None = None


class Replicas:
    def __init__(self, runner: ScriptRunner) -> None:
        self._runner = runner
        self._in_memory = runner.address.in_memory
        self._alone_until: dict[int, float] = defaultdict(float)
        self._turns: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._boarding: dict[int, _Round] = {}
        self._warned_at = -60.0

    async def safe_head(self, run_id: str) -> Any:
        """The stored head as a failover would leave it, or None without replication. Waits as long as that takes."""
        return await self._find(partition_of(run_id), {"run": run_id}, "tools wait to start", math.inf)

    async def secure(self, partition: int, what: str, write: Callable[[], Awaitable[tuple[T, Proof | None]]]) -> T:
        """Gives the result of `write` once the replicas have it, and writes again if it was lost.

        `write` gives no proof if it wrote nothing, or knows that the server is on its own.
        """
        while True:
            result, proof = await write()
            try:
                if proof is None or await self._find(partition, proof, "writes wait", self._runner.patience) != b"":
                    return result
            except (RedisError, OSError) as error:
                public = (
                    f"{diagnose(error) or trouble.SILENT}. The primary has stored {what}, "
                    "so it may still take effect, but a failover could lose it"
                )
                raise RedisUnavailableError(f"cannot use Redis at {self._runner.address}: {public}", public) from error

    async def try_write(self, partition: int) -> None:
        """Writes once, as far as the replicas. Raises redis-py's errors."""
        if self._in_memory:
            return
        try:
            await self._confirm(partition, [{}], even_alone=True)
        except (RedisError, OSError) as error:
            if diagnose(error):
                raise
            await self._follow(partition)
            await self._confirm(partition, [{}], even_alone=True)

    async def _find(self, partition: int, proof: Proof, waiting: str, patience: float) -> bytes | None:
        """What a failover would leave of the proof; None on a server that takes no part in replication."""
        deadline = time.monotonic() + patience
        while not self._in_memory and time.monotonic() >= self._alone_until[partition]:
            round = self._boarding.get(partition)
            if round is None or len(round.proofs) == _AT_ONCE:
                round = self._boarding[partition] = _Round()
            place = len(round.proofs)
            round.proofs.append(proof)
            async with self._turns[partition]:
                if not round.over:
                    round.over = True
                    if self._boarding.get(partition) is round:
                        del self._boarding[partition]
                    await self._try(partition, round, waiting)
            if round.found is not None:
                return round.found[place] if round.found else None
            if round.error is not None and time.monotonic() >= deadline:
                raise round.error
        return None

    async def _try(self, partition: int, round: _Round, waiting: str) -> None:
        try:
            round.found = await self._confirm(partition, round.proofs)
        except (RedisError, OSError) as error:
            round.error = error
            if time.monotonic() - self._warned_at > 10:
                self._warned_at = time.monotonic()
                log.warning("%s until the replicas of %s answer (%s)", waiting, self._runner.address, error)
            await asyncio.sleep(0.1)
            await self._follow(partition)

    async def _follow(self, partition: int) -> None:
        """A borrowed connection follows no redirection. An ordinary call finds out where the partition is now."""
        with suppress(RedisError, RedisUnavailableError):
            await self._runner.call("confirm_start", partition, {})

    async def _confirm(self, partition: int, proofs: list[Proof], *, even_alone: bool = False) -> list[bytes]:
        """What was found of each proof, or nothing from a server that takes no part in replication."""
        prefix = self._runner.prefix(partition)
        connection = await self._runner.topology.borrow(prefix)
        try:
            info = await _info(connection, "replication")  # some hosts take only one section at a time
            if info.get("connected_slaves", "0") == "0" and info.get("repl_backlog_active", "0") != "0":
                info |= await _info(connection, "stats")
            needed = replicas_needed(info)
            if needed is None and not even_alone:
                self._alone_until[partition] = time.monotonic() + _FRESH_FOR
                return []
            script = load_script("confirm_start").source
            arguments = (each for proof in proofs for each in arguments_of(proof))
            _, replies = await _ask(connection, "EVAL", script, 2, f"{prefix}a", f"{prefix}b", *arguments)
            if refusals := [reason for ok, reason in replies if not ok]:
                raise RedisError(refusals[0].decode(errors="replace"))
            if needed:
                await _wait(connection, needed, connected=int(info.get("connected_slaves", 0)))
            if needed is not None and await self._runner.topology.is_being_replaced(connection, replicas=needed):
                raise Unconfirmed(trouble.BEING_REPLACED)
            return [found for _, found in replies]
        finally:
            await self._runner.topology.release(connection)


def replicas_needed(info: dict[str, str]) -> int | None:
    """None for a server on its own. 0 for one just promoted, which may lack a write that its predecessor took."""
    if connected := int(info.get("connected_slaves", 0)):
        # One that is still getting its first copy cannot answer, and would hold everything up until it has it.
        return max(1, sum("state=online" in info.get(f"slave{n}", "state=online") for n in range(connected)))
    if info.get("role") == "master" and info.get("repl_backlog_active", "0") == "0":
        return None
    # A primary that has fed a replica and now has none may be the one that was cut off and replaced.
    return 1 if int(info.get("sync_full", 0)) + int(info.get("sync_partial_ok", 0)) else 0


async def _info(connection: AbstractConnection, section: str) -> dict[str, str]:
    lines = (await _ask(connection, "INFO", section)).decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


async def _wait(connection: AbstractConnection, needed: int, *, connected: int) -> None:
    try:
        answered = await _ask(connection, "WAIT", needed, _WAIT_MS)
    except ResponseError as error:
        if any(sign in str(error) for sign in ("UNBLOCKED", "replica instances")):  # it has just been demoted
            raise
        raise Unconfirmed(trouble.REFUSED_WAIT) from error
    if answered < needed:
        raise Unconfirmed(trouble.slow_replicas(answered, needed) if connected else trouble.LOST_REPLICA)


async def _ask(connection: AbstractConnection, *command: Any) -> Any:
    if not connection.is_connected:  # sending would connect again, perhaps to another server
        raise RedisError("the connection was closed")
    await connection.send_command(*command)
    return await connection.read_response()
