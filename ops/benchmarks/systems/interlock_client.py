"""Interlock through its public client. The agent is in interlock_app.py, and runs in other processes."""

from typing import Any

from interlock import Approve, AsyncClient, Scope

from ..errors import BenchError, expect
from ..options import Seat


class InterlockSession:
    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        self.run_ids: dict[int, str] = {}
        self.request_ids: dict[int, str] = {}
        self.scopes: dict[int, Scope] = {}
        self.keys: dict[int, str] = {}

    async def submit(self, job: int, prompt: str) -> None:
        self.run_ids[job] = await self.client.submit(
            "bench", prompt, scope=self.scopes.pop(job, None), idempotency_key=self.keys.pop(job, None)
        )

    def assign(self, job: int, tenant: str) -> None:
        self.scopes[job] = Scope(tenant=tenant)

    async def answer(self, job: int) -> str:
        result = await self.client.wait(self.run_ids.pop(job))
        if result.status != "completed":
            raise BenchError(f"job {job} did not complete: {result}")
        return str(result.final_output)

    async def run_to_pause(self, job: int, prompt: str) -> dict[str, Any]:
        await self.submit(job, prompt)
        result = await self.client.wait(self.run_ids[job])
        if result.interrupt is None:
            raise BenchError(f"job {job} did not pause: {result}")
        (pending,) = result.interrupt.pendings
        self.request_ids[job] = pending.id
        return dict(pending.arguments)

    async def approve(self, job: int) -> str:
        receipt = await self.client.decide(self.request_ids.pop(job), Approve(), by="operator", timeout=120)
        expect(f"receipt of job {job}", receipt.outcome, "accepted")
        return await self.answer(job)

    async def run_to_end(self, job: int, prompt: str) -> str:
        await self.submit(job, prompt)
        return await self.answer(job)


async def connect(seat: Seat) -> InterlockSession:
    return InterlockSession(AsyncClient(seat.url))
