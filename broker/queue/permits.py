"""One worker's side of a model's shared limits."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from interlock.broker.queue.scheduler import Scheduler
from interlock.broker.stores.runs import given
from interlock.broker.transport.listener import Mailbox
from interlock.broker.transport.script_runner import DIRECTORY, ScriptRunner
from interlock.schemas.ids import new_token

_LOOK_AGAIN = 0.25
_ASK_AT_ONCE = 256
_FEWEST_WAITING = 16


class Quota(NamedTuple):
    name: str
    max_concurrent: int | None
    calls_per_minute: int | None


class Permits:
    """Steps that wait here get their permits tenant by tenant, so that one tenant's many do not go first."""

    def __init__(self, scheduler: Scheduler, quota: Quota) -> None:
        self._scheduler = scheduler
        self._quota = quota
        self._waiting: OrderedDict[str, deque[tuple[str, asyncio.Future[None]]]] = OrderedDict()
        self._held: set[str] = set()
        self._wanted: list[str] = []
        self._released: list[str] = []
        self._renewed_at = 0.0
        self._alarm = Mailbox()
        self._trading = asyncio.Lock()
        scheduler.listener.add("permits", lambda name: self._alarm.put(name) if self._waiting else None)
        scheduler.repeat(self.trade, scheduler.lease / 4, self._alarm)
        scheduler.other_leases.append(self._renew_over)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

    @property
    def waiting_runs(self) -> set[str]:
        return {token.partition(" ")[0] for queue in self._waiting.values() for token, _ in queue}

    def has_room_for(self, tenant: str, room: float) -> bool:
        """Waiting here holds a worker's slot, so only about as many wait as could soon be served.

        `room` is the share of the slots that no model's waiters hold. A tenant's first waiter may dig deeper into it.
        """
        ahead, quota = len(self._waiting.get(tenant, ())), self._quota
        soon = max(_FEWEST_WAITING, 2 * (quota.max_concurrent or (quota.calls_per_minute or 0) // 60))
        return ahead < soon and room > (0.5 if ahead else 0.25)

    @asynccontextmanager
    async def hold(self, tenant: str, run_id: str) -> AsyncIterator[None]:
        token, granted = f"{run_id} {new_token()}", asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append((token, granted))
        self._alarm.put(b"")
        try:
            await granted
            yield
        finally:
            if token in self._held:
                self._held.remove(token)
                self._released.append(token)
                self._alarm.put(b"")

    async def trade(self) -> float | None:
        """Returns in how many seconds to trade again, if there is a reason to."""
        async with self._trading:
            return await self._trade()

    async def _trade(self) -> float | None:
        now = asyncio.get_running_loop().time()
        renew = list(self._held) if now - self._renewed_at >= self._scheduler.lease / 5 else []
        wanted = self._in_turn()
        if not (renew or wanted or self._released):
            return None
        release, self._released = self._released, []
        self._renewed_at = now if renew else self._renewed_at
        self._wanted = [token for _, token in wanted]
        count = await self._call(self._scheduler.runner, release=release, renew=renew, want=self._wanted)
        for tenant, _ in wanted[:count]:
            self._grant(tenant)
        if self._released or (wanted and count == len(wanted)):
            return 0
        return _LOOK_AGAIN if self._waiting else None

    async def _renew_over(self, runner: ScriptRunner) -> None:
        """With those last asked for, which Redis may have granted in a reply that is still unread."""
        await self._call(runner, renew=[*self._held.copy(), *self._wanted])

    async def _call(
        self, runner: ScriptRunner, *, renew: Sequence[str], release: Sequence[str] = (), want: Sequence[str] = ()
    ) -> int:
        input = given(**self._quota._asdict(), lease=int(self._scheduler.lease * 1000))
        tokens = {"release": release, "renew": renew, "want": want}
        return int(await runner.call("model_permits", DIRECTORY, input | tokens))

    def _in_turn(self) -> list[tuple[str, str]]:
        wanted: list[tuple[str, str]] = []
        for place in range(_ASK_AT_ONCE):
            row = [(tenant, queue[place][0]) for tenant, queue in self._waiting.items() if place < len(queue)]
            wanted += row
            if not row or len(wanted) >= _ASK_AT_ONCE:
                break
        return wanted[:_ASK_AT_ONCE]

    def _grant(self, tenant: str) -> None:
        token, granted = self._waiting[tenant].popleft()
        self._waiting.move_to_end(tenant)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
        if granted.cancelled():
            self._released.append(token)
        else:
            self._held.add(token)
            granted.set_result(None)
