"""The users: they submit runs, decide their requests and cancel some, through the public client and XADD."""

import asyncio
import json
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from interlock import (
    Answer,
    Approve,
    AsyncClient,
    ColdStoreError,
    InterlockError,
    PendingAction,
    Reject,
    Scope,
    verify_audit,
)
from ops.chaos_rig.chat import SLACK_TENANT
from ops.chaos_rig.faults import Rig
from ops.chaos_rig.record import GATEWAY, Fact, Record
from ops.chaos_rig.verdict import Ending

T = TypeVar("T")

PATIENCE = 90.0
SUBMIT_OVER = 1.0
TENANTS = [f"tenant-{number}" for number in range(10)]
_ASKED, _EDITED = 100, 60
# These go on until their run is cancelled: a model call, a tool that only reads, and one that is not idempotent.
_ENDLESS = ("think", "watch", "hold")
_OUTSIDE = ("mcp", "gate")
_KINDS = [*["pay"] * 7, *["ticker"] * 4, *["scan"] * 2, *_ENDLESS, *_OUTSIDE * 2]
_CANCEL_WITHIN = 3.0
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
    kind: str
    ballots: list[tuple[str, int | None]]
    run_id: str = ""
    doubts: set[str] = field(default_factory=set)
    asked: asyncio.Event = field(default_factory=asyncio.Event)  # a gateway's call has opened its first request

    @property
    def tenant(self) -> str:
        return TENANTS[self.number % len(TENANTS)]


class Driver:
    def __init__(self, client: AsyncClient, rig: Rig, record: Record, tool_seconds: float):
        self.orders: list[Order] = []
        self.slack_requests: set[str] = set()
        self._client = client
        self._store = rig.store
        self._workers = rig.workers
        self._deciding = rig.deciding
        self._record = record
        self._tool_seconds = tool_seconds
        self._tasks: list[asyncio.Task[str]] = []
        self._calls: set[asyncio.Future[object]] = set()

    def release(self, count: int, random: Random) -> None:
        for _ in range(count):
            order = Order(len(self.orders), Random(random.random()), random.choice(_KINDS), random.choice(_BALLOTS))
            self.orders.append(order)
            self._tasks.append(asyncio.create_task(self._see_through(order)))

    async def watch_gateway(self) -> None:
        """People decide an order's first run as any other. They reject a later one, which asks for the same again."""
        while True:
            for request in await self._client.pending(agent=GATEWAY):
                order = self.orders[request.arguments["order"]]
                if request.run_id != order.run_id and not await self._has_a_run(order):
                    order.run_id = request.run_id
                if request.run_id == order.run_id:
                    order.asked.set()
                else:
                    await self._client.decide(request.id, Reject(), by="auditor")
            await asyncio.sleep(0.05)

    async def _has_a_run(self, order: Order) -> bool:
        """People may see a request that a failover takes back before its caller is told of it. It then calls again."""
        if not order.run_id or self._record.has("started", order.number):
            return bool(order.run_id)
        with suppress(ColdStoreError):  # so it is there
            return await self._client.connection.load(order.run_id) is not None
        return True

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
                trouble = trouble or await self._see_through(order)
                ending = Ending(
                    order.number,
                    trouble=trouble and f"{order.run_id}: {trouble}",
                    gone=trouble == "unknown_run" or not order.run_id,
                    cancelled=order.kind in _ENDLESS,
                )
                if not ending.gone:
                    await self._read_journal(order, ending)
                return ending

        return await asyncio.gather(*map(look_again, self.orders, troubles))

    async def _read_journal(self, order: Order, ending: Ending) -> None:
        journal = await self._client.journal(order.run_id)
        seqs = {each.seq for each in journal}
        ending.holes = sorted(set(range(1, max(seqs))) - seqs)
        approved = False
        for each in journal:
            if each.kind == "request_settled":
                approved = each.facts["outcome"] == "approved"
            elif each.kind == "call_denied" and approved:
                ending.denial = each.facts["code"]
            elif each.kind == "call_started":
                ending.journaled_starts += each.facts["tool"].startswith("pay")
            elif each.kind == "request_opened" and order.tenant == SLACK_TENANT:
                ending.cards.append(each.facts["request"])
        if not ending.trouble and not ending.holes:
            ending.chain_problems = [str(problem) for problem in verify_audit(await self._client.audit(order.run_id))]

    async def _timed(self, call: Awaitable[T]) -> T:
        answered: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self._calls.add(answered)
        try:
            return await call
        finally:
            self._calls.remove(answered)
            answered.set_result(None)

    async def _see_through(self, order: Order) -> str:
        """Why the run did not end as meant, if so. No call is repeated after an error: clients must carry on."""
        try:
            async with asyncio.timeout(PATIENCE + self._tool_seconds):
                if not order.run_id:
                    await self._submit(order)
                if order.kind in _ENDLESS:
                    await self._cancel(order)
                while (run := await self._timed(self._client.wait(order.run_id))).interrupt:
                    request = run.interrupt.pendings[0]
                    if order.tenant == SLACK_TENANT:
                        self.slack_requests.add(request.id)
                    await (self._resolve if request.kind == "in_doubt" else self._decide)(order, request)
                while order.kind in _OUTSIDE and not self._record.has("answered", order.number):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            return "it did not end"
        except ColdStoreError:  # it has ended and moved, and cannot be read during an outage
            await asyncio.sleep(0.5)
            return await self._see_through(order)
        except InterlockError as error:
            if error.code == "unknown_run" and order.kind in _OUTSIDE and not self._record.has("started", order.number):
                order.asked.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(order.asked.wait(), PATIENCE)
                    return await self._see_through(order)
            return "unknown_run" if error.code == "unknown_run" else f"the client raised {error!r}"
        meant = "cancelled" if order.kind in _ENDLESS else "completed"
        if order.kind in _OUTSIDE and run.error and run.error.code == "approval_denied":
            meant = "blocked"
        return "" if run.status == meant else f"it ended as {run.status}: {run.error}"

    async def _submit(self, order: Order) -> None:
        await asyncio.sleep(order.random.uniform(0, SUBMIT_OVER))
        seconds = order.random.uniform(0, self._tool_seconds)
        pay = ("pay", {"order": order.number, "amount": _ASKED, "seconds": seconds, "ticker": order.kind == "ticker"})
        steps = [("scan", {}), pay] if order.kind == "scan" else [pay]
        if order.kind in _ENDLESS:
            steps = [(order.kind, {"order": order.number})]
        if order.kind in _OUTSIDE:
            self._record.add(Fact("ordered", order.number, _ASKED, way=order.kind, seconds=seconds))
            await self._timed(order.asked.wait())
        else:
            submit = self._client.submit("payer", json.dumps(steps), scope=Scope(order.tenant))
            order.run_id = await self._timed(submit)
        self._record.add(Fact("submitted", order.number))

    async def _cancel(self, order: Order) -> None:
        """In mid-call, unless a fault keeps the call from starting. A cancellation with no answer is sent again."""
        give_up = time.monotonic() + _CANCEL_WITHIN
        while not self._record.has("busy", order.number) and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        while not (await self._timed(self._client.cancel(order.run_id, by="owner"))).stop_reason:
            pass
        self._record.add(Fact("cancelled", order.number))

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

        await self._deciding.wait()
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
        if not self._record.has("started", order.number):
            await self._workers.none_frozen.wait()
            await asyncio.sleep(1)
            await self._workers.none_frozen.wait()
        decision = Answer("paid") if self._record.has("started", order.number) else Approve()
        await self._timed(self._client.decide(request.id, decision, by="auditor"))
