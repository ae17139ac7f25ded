"""`top`: queues, workers, the busiest tenants and waiting requests, live."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, NamedTuple

import typer
from rich.console import Group, RenderableType
from rich.live import Live

from interlock.channels.terminal import inert
from interlock.channels.view.text import one_line
from interlock.cli import options
from interlock.cli.commands.tenants import USAGE_HEADINGS, describe_pause, usage_as_json, usage_row
from interlock.cli.connection import Where
from interlock.cli.output.printing import age, console, print_json, table
from interlock.cli.output.run_views import request_as_json
from interlock.client.async_client import AsyncClient
from interlock.client.blocking import blocking
from interlock.client.counters import LaneCounters, read_counters
from interlock.client.tenants import Pause
from interlock.schemas.requests import PendingAction
from interlock.schemas.tenants import TenantUsage
from interlock.schemas.workers import WorkerCard

commands = options.Commands("Operate")


class Overview(NamedTuple):
    queues: list[LaneCounters]
    workers: list[WorkerCard]
    tenants: list[TenantUsage]
    pauses: list[Pause]
    requests_pending: int
    requests: list[PendingAction]


@commands.command()
def top(
    where: Where,
    once: Annotated[bool, typer.Option("--once", help="Print once and exit, as in a pipe.")] = False,
    interval: Annotated[float, options.duration("Between updates.")] = 2,
    limit: Annotated[int, typer.Option(min=1, help="Rows in each table.")] = 10,
    as_json: options.Json = False,
) -> None:
    """Watch queues, workers, the busiest tenants and waiting requests."""
    with where.connect() as client:
        overview = _read(client, limit)
        if as_json:
            print_json(_as_json(overview))
        elif once or not console.is_terminal:
            console.print(_draw(overview, limit))
        else:
            live = Live(_draw(overview, limit), console=console, screen=True, auto_refresh=False)
            with suppress(KeyboardInterrupt), live:
                while True:
                    live.update(_draw(overview, limit), refresh=True)
                    time.sleep(interval)
                    overview = _read(client, limit)


@blocking
async def _read(client: AsyncClient, limit: int) -> Overview:
    counters, workers, tenants, pauses, requests = await asyncio.gather(
        read_counters(client.connection),
        client.connection.workers.live(),
        client.tenants.busiest(limit),
        client.tenants.pauses(),
        client.pending(limit=limit),
    )
    queues = [lane for lane in counters.lanes if lane.waiting or lane.in_flight or lane.dead_letters]
    queues.sort(key=lambda lane: (-lane.waiting, -lane.in_flight, lane.stage, lane.agent))
    return Overview(queues, workers, tenants, pauses, counters.requests_pending, requests)


def _as_json(overview: Overview) -> dict[str, object]:
    return overview._asdict() | {
        "tenants": [usage_as_json(usage) for usage in overview.tenants],
        "pauses": [pause._asdict() for pause in overview.pauses],
        "requests": [request_as_json(action) for action in overview.requests],
    }


def _draw(overview: Overview, limit: int) -> Group:
    now = time.time()
    queues = [
        (each.stage, each.agent, each.waiting, each.in_flight, age(each.age), each.dead_letters)
        for each in overview.queues[:limit]
    ]
    workers = [
        (
            each.host,
            str(each.pid),
            age(now - each.started),
            each.concurrency,
            *map(", ".join, (each.stages, each.agents)),
        )
        for each in overview.workers[:limit]
    ]
    requests = [
        (each.id, age(now - each.opened_at), each.scope.tenant, each.agent, each.tool_name or each.kind)
        for each in overview.requests
    ]
    tenants = map(usage_row, overview.tenants)
    sections = {
        f"Queues in use: {len(overview.queues):,}": table("STAGE AGENT WAITING IN-FLIGHT OLDEST DEAD", queues),
        f"Workers: {len(overview.workers):,}": table("HOST PID UP CONCURRENCY STAGES AGENTS", workers),
        "Busiest tenants" if overview.tenants else "No tenant is busy": table(USAGE_HEADINGS, tenants),
        f"Waiting for a person: {overview.requests_pending:,}": table("ID AGE TENANT AGENT ABOUT", requests),
    }
    parts: list[RenderableType] = []
    if overview.pauses:
        paused = "; ".join(describe_pause(*pause) for pause in overview.pauses[:limit])
        parts += [inert(one_line(f"Pauses: {len(overview.pauses):,} ({paused})"), "bold yellow"), ""]
    for title, drawn in sections.items():
        parts += [inert(title, "bold"), *([drawn] if drawn.height > 1 else []), ""]
    return Group(*parts[:-1])
