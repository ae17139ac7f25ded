"""Drives gated runs through faults on loopback, and counts what broke.

Exits with 0 if every count is zero, and otherwise with 1.
"""

import asyncio
import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from enum import StrEnum
from functools import partial
from pathlib import Path
from random import Random
from typing import Annotated, TypeVar

import typer

from interlock import AsyncClient
from interlock.client.counters import read_counters
from ops.chaos_rig import verdict
from ops.chaos_rig.chat import Chat
from ops.chaos_rig.doors import Doors
from ops.chaos_rig.driver import PATIENCE, SUBMIT_OVER, TENANTS, Driver
from ops.chaos_rig.faults import FAULTS, Rig, begin_rolling_deploy, mount_cold_store, schedule
from ops.chaos_rig.leaks import leaks
from ops.chaos_rig.processes import Processes
from ops.chaos_rig.record import Record
from ops.chaos_rig.stores import TOPOLOGIES
from ops.chaos_rig.workers import Workers

T = TypeVar("T")


class Topology(StrEnum):
    SINGLE = "single"
    SENTINEL = "sentinel"
    CLUSTER = "cluster"
    ALL = "all"


def main(
    runs: Annotated[int, typer.Option(min=1, help="Gated runs, for each topology.")] = 1000,
    faults: Annotated[int, typer.Option(min=1, help="Faults, for each topology.")] = 20,
    seed: Annotated[int, typer.Option(help="Fixes the faults, their order and the decisions.")] = 1,
    topology: Annotated[Topology, typer.Option(case_sensitive=False)] = Topology.SINGLE,
    only: Annotated[str, typer.Option(metavar="LIST", help=f"Some of: {', '.join(FAULTS)}.")] = "",
    lease: Annotated[float, typer.Option(min=0.2, help="The workers' lease. A short one saves time.")] = 1.5,
    tool_seconds: Annotated[float, typer.Option(min=0, help="The longest that a tool call takes.")] = 0.2,
    time_limit: Annotated[float, typer.Option(min=1, help="Seconds after which a topology fails.")] = 7200,
) -> None:
    wanted = only.replace(",", " ").replace("-", "_").lower().split() or list(FAULTS)
    if unknown := set(wanted) - set(FAULTS):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(FAULTS)}", param_hint="--only")
    names = list(TOPOLOGIES) if topology is Topology.ALL else [topology.value]
    kinds = {name: [kind for kind in wanted if name != "single" or kind not in verdict.FAILOVERS] for name in names}
    if not all(kinds.values()):
        raise typer.BadParameter("a single server has no failover", param_hint="--only")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    key = {"INTERLOCK_SECRET_KEY": secrets.token_hex()}
    os.environ.update(key)

    statuses = set()
    for name in names:
        folder, random, began = Path(tempfile.mkdtemp(prefix="interlock-chaos-")), Random(seed), time.monotonic()
        logging.basicConfig(filename=folder / "client.log", format="%(asctime)s %(message)s", force=True)
        print(f"{name}: seed {seed}, lease {lease:g} s", flush=True)
        status = 1
        try:
            with ExitStack() as stack:
                store, chat = TOPOLOGIES[name](folder, stack), Chat()
                stack.enter_context(chat.server)
                processes = Processes(folder, chat.env() | key | {"REDIS_URL": store.url})
                stack.callback(processes.close)
                rig = Rig(
                    folder, store, Workers(processes, lease), Doors(processes), chat, random, lease, asyncio.Event()
                )
                trial = _trial(rig, schedule(kinds[name], faults, random), runs, tool_seconds)
                status = asyncio.run(asyncio.wait_for(trial, time_limit))
        except TimeoutError:
            print(f"  not finished within --time-limit {time_limit:g}")
        finally:
            print(f"\n  took {time.monotonic() - began:.0f} s\n", flush=True)
            if status == 1:
                print(f"The logs, the record and Redis's data are in {folder}", file=sys.stderr)
            else:
                shutil.rmtree(folder, ignore_errors=True)
        statuses.add(status)
    raise typer.Exit(max(statuses))


async def _trial(rig: Rig, kinds: list[str], runs: int, tool_seconds: float) -> int:
    record, strikes = Record(rig.folder), []
    rig.deciding.set()
    mount_cold_store(rig.folder)
    await rig.workers.fill()
    async with AsyncClient(rig.store.url) as client:
        await client.pending(limit=1)  # a client that has never reached Redis does not wait for it
        await rig.doors.issue_tokens(client, TENANTS)
        await rig.doors.fill()
        driver = Driver(client, rig, record, tool_seconds)
        watching = asyncio.create_task(driver.watch_gateway())
        for number, kind in enumerate(kinds, 1):
            if kind == "rolling_deploy":
                await begin_rolling_deploy(rig)
            driver.release(runs * number // len(kinds) - len(driver.orders), rig.random)
            await asyncio.sleep(rig.random.uniform(0.4, 0.9) * SUBMIT_OVER)
            began = time.time()
            logging.warning("fault %d: %s", number, kind)
            await FAULTS[kind](rig)
            ended = time.time()
            replacing = asyncio.gather(rig.workers.fill(), rig.doors.fill())
            if kind == "slack_down":
                await _left(partial(rig.chat.without_card, set(driver.slack_requests), closed=False), PATIENCE / 3)
            else:
                await driver.caught_up()
            strikes.append(verdict.Strike(kind, began, ended, time.time()))
            driver.slack_requests.clear()
            await replacing
        endings = await driver.endings()
        watching.cancel()
        counts = (await read_counters(client.connection, totals=True)).counts
    cards = [request for ending in endings for request in ending.cards]
    without_card = await _left(partial(rig.chat.without_card, cards, closed=True), PATIENCE / 3)
    await _left(record.still_busy, verdict.STOP_WITHIN + 1)
    leaked = leaks(rig.folder, repr(rig.chat.server.messages))
    findings = verdict.judge(record.facts(), endings, strikes, without_card, leaked)
    print(verdict.report(findings, record.facts(), strikes, len(cards)))
    moved, writes, failures = (round(counts[f"cold {name}"]) for name in ("runs", "writes", "failures"))
    print(f"\n  {moved} moves of a run to the cold store, in {writes} objects; {failures} times it could not be used")
    return verdict.exit_status(findings)


async def _left(look: Callable[[], set[T]], seconds: float) -> set[T]:
    """What `look` still finds after it has had so long to find nothing."""
    give_up = time.monotonic() + seconds
    while (left := look()) and time.monotonic() < give_up:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    return left


if __name__ == "__main__":
    main.__doc__ = __doc__
    typer.run(main)
