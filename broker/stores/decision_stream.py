"""`<namespace>:decisions`, the stream to which any program can add a decision."""

from redis.exceptions import ResponseError

from interlock.broker.transport.script_runner import ScriptRunner
from interlock.schemas.codec import encode
from interlock.schemas.decisions import Receipt

RECEIPT_SECONDS = 24 * 3600
_GROUP = "workers"
_BLOCK_MS = 2000
_AT_ONCE = 100

DecisionEntry = tuple[bytes, list[bytes]]  # its id, then names and values in turn


def receipt_key(namespace: str, entry_id: str) -> str:
    return f"{namespace}:receipt:{entry_id}"


class DecisionStream:
    def __init__(self, runner: ScriptRunner) -> None:
        self._redis = runner.topology.redis
        self._namespace = runner.address.namespace
        self._key = f"{self._namespace}:decisions"
        self._claim_from = b"0"
        # redis-py would fold the fields into a dict, and so hide an entry that says both approve and reject.
        for command in ("XREADGROUP", "XAUTOCLAIM"):
            self._redis.set_response_callback(command, lambda reply, **_: reply)  # type: ignore[arg-type]

    async def read(self, *, lease: float) -> list[DecisionEntry]:
        """Entries that were left for a lease, then new ones. Relaying one twice is harmless, so all share a consumer.

        Those for a shard that is down are left again and again, and must hide neither kind.
        """
        try:
            self._claim_from, abandoned, *_ = await self._redis.xautoclaim(
                self._key, _GROUP, _GROUP, int(lease * 1000), self._claim_from, count=_AT_ONCE
            )
            block = None if abandoned or self._claim_from != b"0-0" else _BLOCK_MS
            found = await self._redis.xreadgroup(_GROUP, _GROUP, {self._key: ">"}, count=_AT_ONCE, block=block)
        except ResponseError as error:
            if not any(sign in str(error) for sign in ("NOGROUP", "UNBLOCKED")):
                raise
            await self._create_group()
            return []
        return [*abandoned, *(found[0][1] if found else ())]  # type: ignore[index]

    async def remove(self, entry_id: bytes) -> None:
        # Deleting first leaves no entry behind if the worker dies in between; XAUTOCLAIM drops the stray id.
        await self._redis.xdel(self._key, entry_id)
        await self._redis.xack(self._key, _GROUP, entry_id)

    async def post_receipt(self, entry_id: str, receipt: Receipt) -> None:
        await self._redis.set(receipt_key(self._namespace, entry_id), encode(receipt), ex=RECEIPT_SECONDS, nx=True)

    async def _create_group(self) -> None:
        try:
            await self._redis.xgroup_create(self._key, _GROUP, id="0", mkstream=True)
        except ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
