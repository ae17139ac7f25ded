"""The users: they submit runs and decide their requests, through the public client and XADD."""

import asyncio
import json
import time
from collections.abc import Awaitable
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from interlock import Answer, Approve, AsyncClient, InterlockError, PendingAction, Reject, Scope, verify_audit
from ops.chaos_rig.chat import SLACK_TENANT
from ops.chaos_rig.record import Fact, Record
from ops.chaos_rig.stores import Single
from ops.chaos_rig.verdict import Ending
from ops.chaos_rig.workers import Workers

T = TypeVar("T")

PATIENCE = 90.0
SUBMIT_OVER = 1.0
_TENANTS = 10
_ASKED, _EDITED = 100, 60
# The decisions that are sent at once for a request: each one's way in, and the amount that it allows.
_BALLOTS: list[list[tuple[str, int | None]]] = [
    [("client", _ASKED)],
    [("client", _ASKED)],
    [("client", _ASKED)],
    [("client", _ASKED)],
    [("client", None)],
    [("xadd", _ASKED)],
    [("client", _ASKED), ("client", _ASKED)],
    [("client", _ASKED), ("client", None)],
    [("client", None), ("client", _ASKED), ("xadd", _ASKED)],
    [("client", _EDITED), ("xadd", _ASKED), ("xadd", _ASKED), ("xadd", None)],
]


@dataclass
class Order:
    number: int
    random: Random
    ballots: list[tuple[str, int | None]]
    run_id: str = ""
    doubts: set[str] = field(default_factory=set)

    @property
    def tenant(self) -> str:
        return f"tenant-{self.number % _TENANTS}"


class Driver:
    def __init__(self, client: AsyncClient, store: Single, workers: Workers, record: Record, tool_seconds: float):
        self.orders: list[Order] = []
        self.slack_requests: set[str] = set()
        self._client = client
        self._store = store
        self._workers = workers
        self._record = record
        self._tool_seconds = tool_seconds
        self._tasks: list[asyncio.Task[str]] = []
        self._calls: set[asyncio.Future[object]] = set()

    def release(self, count: int, random: Random) -> None:
        for _ in range(count):
            order = Order(len(self.orders), Random(random.random()), random.choice(_BALLOTS))
            self.orders.append(order)
            self._tasks.append(asyncio.create_task(self._see_through(order)))

    async def caught_up(self) -> None:
        """Returns when every submit, decision and wait that is now under way has been answered."""
        if self._calls:
            await asyncio.wait(set(self._calls))

    async def endings(self) -> list[Ending]:
        troubles = await asyncio.gather(*self._tasks)
        turns = asyncio.Semaphore(200)

        async def look_again(order: Order, trouble: str) -> Ending:
            async with turns:
                # A failover may have taken the run back to before its end.
                if trouble := trouble or await self._see_through(order):
                    return Ending(order.number, trouble=f"{order.run_id}: {trouble}", gone=trouble == "unknown_run")
                lines, journal = await self._client.audit(order.run_id), await self._client.journal(order.run_id)
                opened = [each.facts["request"] for each in journal if each.kind == "request_opened"]
                return Ending(
                    order.number,
                    chain_problems=[str(problem) for problem in verify_audit(lines)],
                    journaled_starts=sum(each.kind == "call_started" for each in journal),
                    cards=opened if order.tenant == SLACK_TENANT else [],
                )

        return await asyncio.gather(*map(look_again, self.orders, troubles))

    async def _timed(self, call: Awaitable[T]) -> T:
        answered: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self._calls.add(answered)
        try:
            return await call
        finally:
            self._calls.remove(answered)
            answered.set_result(None)

    async def _see_through(self, order: Order) -> str:
        """Why the run did not complete, if it did not. No call is repeated after an error: clients must carry on."""
        try:
            async with asyncio.timeout(PATIENCE + self._tool_seconds):
                if not order.run_id:
                    await self._submit(order)
                while (run := await self._timed(self._client.wait(order.run_id))).interrupt:
                    request = run.interrupt.pendings[0]
                    if order.tenant == SLACK_TENANT:
                        self.slack_requests.add(request.id)
                    await (self._resolve if request.kind == "in_doubt" else self._decide)(order, request)
        except TimeoutError:
            return "it did not end"
        except InterlockError as error:
            return "unknown_run" if error.code == "unknown_run" else f"the client raised {error!r}"
        return "" if run.status == "completed" else f"it ended as {run.status}: {run.error}"

    async def _submit(self, order: Order) -> None:
        await asyncio.sleep(order.random.uniform(0, SUBMIT_OVER))
        arguments = {"order": order.number, "amount": _ASKED, "seconds": order.random.uniform(0, self._tool_seconds)}
        order.run_id = await self._timed(self._client.submit("payer", json.dumps(arguments), scope=Scope(order.tenant)))
        self._record.add(Fact("submitted", order.number))

    async def _decide(self, order: Order, request: PendingAction) -> None:
        async def send(by: str, way: str, amount: int | None) -> None:
            await asyncio.sleep(order.random.uniform(0, 0.002))
            self._record.add(Fact("sent", order.number, amount))
            if way == "xadd":
                fields = {"request": request.id, "verdict": "approve" if amount else "reject", "by": by}
                await asyncio.to_thread(self._store.xadd, fields)
                return
            edit = request.arguments | {"amount": amount} if amount == _EDITED else None
            receipt = await self._timed(self._client.decide(request.id, Approve(edit) if amount else Reject(), by=by))
            if receipt.outcome == "accepted":
                self._record.add(Fact("accepted", order.number, amount))

        await asyncio.sleep(order.random.uniform(0, 0.2))
        await asyncio.gather(*(send(f"person-{n}", *ballot) for n, ballot in enumerate(order.ballots)))
        if all(way == "xadd" for way, _ in order.ballots):
            await self._timed(self._closing(request))

    async def _closing(self, request: PendingAction) -> None:
        give_up = time.monotonic() + 1
        while time.monotonic() < give_up and (state := await self._client.request(request.id)) and not state.settlement:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def _resolve(self, order: Order, request: PendingAction) -> None:
        """As a careful person would: look at the record, and run it again only when no first attempt can wake up."""
        if request.id not in order.doubts:
            order.doubts.add(request.id)
            self._record.add(Fact("doubted", order.number, at=request.opened_at))
        if not self._record.has_started(order.number):
            await self._workers.none_frozen.wait()
            await asyncio.sleep(1)
            await self._workers.none_frozen.wait()
        decision = Answer("paid") if self._record.has_started(order.number) else Approve()
        await self._timed(self._client.decide(request.id, decision, by="auditor"))
