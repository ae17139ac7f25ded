"""Typed calls to the scripts that move messages."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from interlock.broker.stores.runs import given
from interlock.broker.transport.script_runner import Store
from interlock.schemas.codec import dumps
from interlock.schemas.commit import Entry
from interlock.schemas.ids import new_token
from interlock.schemas.parts import StoredHead
from interlock.schemas.steps import SUSPICION, Send

_MARK = b"interlock+base64:"


class Delivery(Struct, eq=False):
    """An entry that this worker holds, with the head of its run as it was when the entry was read."""

    partition: int
    entry: Entry
    body: bytes
    deliveries: int
    stored: StoredHead | None
    quota: str = ""  # one that its tenant has; see quota_of in tenant_limits.lua

    @classmethod
    def of(cls, partition: int, lane: str, consumer: str, row: Sequence[bytes]) -> "Delivery":
        """From a `delivery_row` of deliveries.lua, whether the entry was taken, kept or handed over."""
        id, body, deliveries, tenant, quota, *head = row
        entry = Entry(lane, id.decode(), consumer, tenant.decode(errors="replace"))
        return cls(partition, entry, body, int(deliveries), StoredHead(*head) if head else None, quota.decode())

    def __repr__(self) -> str:
        """Dramatiq logs its actors' arguments, and a head may hold text that no guardrail has seen."""
        return f"<Delivery {self.entry.id} of {self.entry.lane}>"

    @property
    def suspicion(self) -> int:
        return SUSPICION[min(self.deliveries, len(SUSPICION)) - 1]


class Taken(NamedTuple):
    deliveries: list[Delivery]
    more: bool
    virtual_time: float


class Survey(NamedTuple):
    next_timer: float | None
    waiting: list[str]
    abandoned: list[str]


class DeadLetter(Struct, frozen=True):
    """A message that was given up. `id` is `<partition>/<lane>/<entry>`, and `at` is in Unix seconds."""

    id: str
    at: float
    partition: int
    lane: str
    run_id: str
    tenant: str
    reason: str
    body: str

    @classmethod
    def of(cls, partition: int, lane: str, entry: str, body: str, run: str, tenant: str, reason: str) -> "DeadLetter":
        at = int(entry.partition("-")[0]) / 1000
        return cls(f"{partition}/{lane}/{entry}", at, partition, lane, run, tenant, reason, body)

    @property
    def entry_id(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def encoded(self) -> bytes:
        """The message as its encoder gave it, for `dramatiq.Message.decode`."""
        return from_body(self.body.encode())


class LaneStore(Store):
    async def send(self, partition: int, send: Send, *, delay_ms: int = 0) -> str:
        """Returns the token that marks it as sent."""
        input = {"token": (token := new_token()), "send": dumps(send), "delay": delay_ms}
        await self._runner.call("send", partition, input)
        return token

    async def take(
        self, partition: int, lane: str, *, consumer: str, count: int, lease_ms: int | None, suspects: int
    ) -> Taken:
        """With `lease_ms`, entries that have been idle for that long come first."""
        input = given(lane=lane, consumer=consumer, count=count, lease=lease_ms, suspects=suspects)
        more, passed, rows = await self._runner.call("take", partition, input)
        return Taken([Delivery.of(partition, lane, consumer, row) for row in rows], bool(more), float(passed))

    async def tick(self, partition: int, *, lanes: list[str], lease_ms: int) -> Survey:
        next_timer, waiting, abandoned = await self._runner.call("tick", partition, {"lanes": lanes, "lease": lease_ms})
        due_in = None if next_timer < 0 else next_timer / 1000
        return Survey(due_in, [lane.decode() for lane in waiting], [lane.decode() for lane in abandoned])

    async def outstanding(self, partition: int, lanes: list[str]) -> tuple[int, bool, list[list[str]]]:
        """When the next timer is due or 0; whether a backlog waits its turn; and each entry's lane, id and run."""
        due, backlog, entries = await self._runner.call("outstanding", partition, {"lanes": lanes})
        return int(due), bool(backlog), [[field.decode() for field in entry] for entry in entries]

    async def renew(self, partition: int, lane: str, consumer: str, ids: list[str] | None = None) -> None:
        """Without `ids`, all of the consumer's entries."""
        ids = ids and sorted(ids, key=lambda id: tuple(map(int, id.split("-"))))
        await self._runner.call("renew", partition, given(lane=lane, consumer=consumer, ids=ids))

    async def ack(self, delivery: Delivery) -> None:
        await self._runner.call("ack", delivery.partition, delivery.entry)

    async def bury(self, delivery: Delivery, reason: str) -> None:
        await self._runner.call("bury", delivery.partition, {"entry": delivery.entry, "reason": reason})

    async def give_back(self, delivery: Delivery, *, delay_ms: int = 0, rank: int | None = None) -> None:
        """With `rank` a step takes its old place at once, and its tenant's backlog in the lane waits the delay."""
        await self._runner.call("give_back", delivery.partition, given(entry=delivery.entry, delay=delay_ms, rank=rank))

    async def is_held(self, delivery: Delivery) -> bool:
        return bool(await self._runner.call("is_held", delivery.partition, delivery.entry))

    async def forget_idle_consumers(self, partition: int, lane: str) -> None:
        await self._runner.call("forget_consumers", partition, {"lane": lane})

    async def size(self, partition: int, lane: str) -> int:
        return int(await self._runner.call("queue_size", partition, {"lane": lane}))

    async def flush(self, partition: int, lane: str) -> None:
        await self._runner.call("flush_queue", partition, {"lane": lane})

    async def dead_letters(self, partition: int, *, limit: int, **only: str) -> list[DeadLetter]:
        rows = await self._runner.call("dead_letters", partition, {"limit": limit} | only)
        return [DeadLetter.of(partition, *(field.decode(errors="replace") for field in row)) for row in rows]


def to_body(encoded: bytes) -> str:
    """An ordinary Dramatiq message as text, which is all that the scripts carry. An encoder may give any bytes."""
    if not encoded.startswith(_MARK):
        with suppress(UnicodeDecodeError):
            return encoded.decode()
    return (_MARK + base64.b64encode(encoded)).decode()


def from_body(body: bytes) -> bytes:
    return base64.b64decode(body.removeprefix(_MARK), validate=True) if body.startswith(_MARK) else body
