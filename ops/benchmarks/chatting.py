"""Driving chat turns: on a peer, through Interlock's client, or through its HTTP API."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, cast

import aiohttp
import msgspec

from . import chat, script
from .checks import Done
from .driver import Driver
from .errors import expect
from .rig import Figures, Rig
from .servers import HOST, SYSTEMS, free_port, listening

APP = f"{SYSTEMS}.interlock_chat:app"
IN_FLIGHT = 50
_prepared: list[int] = []  # in a driver: the jobs whose earlier messages are stored


def start_model(rig: Rig, together: int = 0) -> None:
    """With `together`, no answer goes past its middle until so many have got there."""
    port = free_port()
    rig.processes.environment["BENCH_MODEL_URL"] = f"http://{HOST}:{port}/v1"
    listening(rig.processes, port, [sys.executable, "-m", chat.__name__, port, together], role="model")


def start(rig: Rig) -> None:
    start_model(rig)
    rig.start_drivers(replace(rig.shape, drivers=1, in_flight=IN_FLIGHT, pinned=False))
    rig.start_workers(APP)
    turns(rig, IN_FLIGHT, 20)


def turns(rig: Rig, count: int, earlier: int, http: tuple[str, str] | None = None) -> Figures:
    """Each in a conversation of its own, which no worker has seen. `http` is an address and a token."""
    rig.drive(prepare, count, earlier)
    with rig.metered() as figures:
        rig.drive(take_turns, earlier, http)
    return figures


async def prepare(driver: Driver, count: int, earlier: int) -> list[Done]:
    _prepared[:] = (next(driver.jobs) for _ in range(count))
    if client := getattr(driver.session, "client", None):
        from interlock import Scope

        for job in _prepared:
            await client.sessions.append_many(chat.earlier_messages(earlier), scope=Scope(user="ann", session=str(job)))
    return []


async def take_turns(driver: Driver, earlier: int, http: tuple[str, str] | None) -> list[Done]:
    session, jobs, messages = cast("Any", driver.session), iter(_prepared), chat.earlier_messages(earlier)

    async def lane(number: int, turn: Callable[[int], Awaitable[str]]) -> list[Done]:
        await asyncio.sleep(number / IN_FLIGHT)  # users do not all speak at once
        runs = []
        for job in jobs:
            expect(f"streamed answer of job {job}", await turn(job), chat.ANSWER)
            runs.append(Done(job, model_calls=0, tool_calls=1, ended_at=time.monotonic(), guarded=False))
        return runs

    async with aiohttp.ClientSession(
        http and http[0],
        headers={"Authorization": f"Bearer {http and http[1]}"},
        connector=aiohttp.TCPConnector(limit=0),
    ) as web:

        def turn(job: int) -> Awaitable[str]:
            if hasattr(session, "turn"):
                return cast("Awaitable[str]", session.turn(job, [*messages, {"role": "user", "content": str(job)}]))
            return _over_http(web, job) if http else _through_client(session.client, job)

        lanes = await asyncio.gather(*(lane(number, turn) for number in range(IN_FLIGHT)))
    return [run for runs in lanes for run in runs]


async def _through_client(client: Any, job: int) -> str:
    from interlock import Scope

    pieces, receipts = [], []
    async for event in client.stream("chat", str(job), scope=Scope(user="ann", session=str(job))):
        if event.kind == "delta":
            pieces.append(event.text)
        elif event.request is not None:
            expect(f"pending arguments of job {job}", event.request.arguments, script.release_arguments(job))
            receipts.append(await event.respond(True))
    expect(f"receipts of job {job}", [each.outcome for each in receipts], ["accepted"])
    return "".join(pieces)


async def _over_http(web: aiohttp.ClientSession, job: int) -> str:
    async with web.post("/v1/runs", json={"agent": "chat", "input": str(job), "session": str(job)}) as response:
        run_id, pieces = (await response.json())["run_id"], []
    async with web.get(f"/v1/runs/{run_id}/events") as response:
        async for line in response.content:
            event = msgspec.json.decode(line[5:]) if line.startswith(b"data:") else {"kind": ""}
            if event["kind"] == "delta":
                pieces.append(event["text"])
            elif request := event.get("request"):
                decision = {"verdict": "approve", "digest": request["digest"]}
                async with web.post(f"/v1/requests/{request['id']}/decision", json=decision) as answered:
                    expect(f"receipt of job {job}", (await answered.json()).get("outcome"), "accepted")
    return "".join(pieces)
