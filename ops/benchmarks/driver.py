"""A driver process: it holds one system's client and runs the coroutines that the rig sends it."""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection

import uvloop

from . import script, tally
from .checks import Done
from .errors import expect
from .options import Seat
from .systems import SYSTEMS, Session


class Driver:
    def __init__(self, seat: Seat, session: Session) -> None:
        self.shape = seat.shape
        self.session = session
        self.jobs = itertools.count(seat.index, seat.shape.drivers)

    async def approve_one(self, idle_seconds: float = 0, job: int | None = None) -> Done:
        """One gated run from prompt to answer, with `idle_seconds` of quiet before the decision."""
        job = next(self.jobs) if job is None else job
        arguments = await self.session.run_to_pause(job, script.gated_prompt(job))
        expect(f"pending arguments of job {job}", arguments, script.release_arguments(job))
        if idle_seconds:
            await asyncio.sleep(idle_seconds)
        decided_at = time.monotonic()
        answer = await self.session.approve(job)
        expect(f"answer of job {job}", answer, script.answer(job, 1, script.release_note(**arguments)))
        return Done(job, model_calls=2, tool_calls=1, ended_at=time.monotonic(), decided_at=decided_at)

    async def repeat(self, run: Callable[[], Awaitable[Done]], seconds: float) -> list[Done]:
        """Keep the shape's runs in flight. After `seconds`, start no more and finish the rest."""
        deadline = time.monotonic() + seconds

        async def lane() -> list[Done]:
            runs = [await run()]
            while time.monotonic() < deadline:
                runs.append(await run())
            return runs

        lanes = await asyncio.gather(*(lane() for _ in range(self.shape.in_flight)))
        return list(itertools.chain.from_iterable(lanes))


async def approve_for(driver: Driver, seconds: float) -> list[Done]:
    return await driver.repeat(driver.approve_one, seconds)


async def serve(seat: Seat, rig: Connection) -> None:
    driver = Driver(seat, await SYSTEMS[seat.system].connect(seat))
    rig.send([])
    while True:
        task, arguments = await asyncio.to_thread(rig.recv)
        rig.send(await task(driver, *arguments))


def main() -> None:
    rig = Connection(int(sys.argv[1]))
    seat: Seat = rig.recv()
    if seat.shape.pinned:
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[seat.index % len(cores)]})
    tally.publish()

    async def serve_or_exit() -> None:
        try:
            await serve(seat, rig)
        except Exception:
            sys.excepthook(*sys.exc_info())
            os._exit(1)  # A peer's threads would hold up an orderly exit, and the rig would wait for nothing.

    uvloop.run(serve_or_exit())
