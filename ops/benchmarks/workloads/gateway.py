"""What the gateway adds to an allowed MCP call and to a hook, and what waiting calls cost its `serve` process."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from itertools import count
from statistics import median

import httpx2
import mcp
import psutil
from mcp.client.streamable_http import streamable_http_client

from interlock import Client, PendingAction, Reject

from ..errors import expect
from ..rig import Figures, Rig
from ..servers import HOST, INTERLOCK, SYSTEMS, free_port, listening
from . import Workload

RULES = """rules: [{name: reads, when: 'tool == "Read" || tool == "look_up" && args.order >= 0', allow: true}]"""
CALLS, WARM_UP, HOOKS = 300, 30, 30


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    processes = rig.processes
    rig.server.start(processes)
    upstream, proxy, port = free_port(), free_port(), free_port()
    urls = {"direct": f"http://{HOST}:{upstream}/mcp", "fastmcp": f"http://{HOST}:{proxy}/mcp"}
    urls["gateway"] = f"http://{HOST}:{port}/mcp/bench"
    processes.environment |= {"REDIS_URL": rig.server.url, "BENCH_UPSTREAM": urls["direct"]}
    app, servers = f"{SYSTEMS}.interlock_gateway:app", [sys.executable, "-m", f"{SYSTEMS}.mcp_servers"]
    listening(processes, upstream, [*servers, "upstream", upstream])
    listening(processes, proxy, [*servers, "fastmcp", proxy, urls["direct"]])
    processes.start("worker", [INTERLOCK, "worker", app])
    listening(processes, port, [INTERLOCK, "serve", app, "--port", port])
    serve = psutil.Process(processes.children[-1].process.pid)
    with Client(rig.server.url) as client:
        processes.wait_until("the worker", lambda: bool(time.sleep(0.05) or "worker ready" in processes.log_tails()))
        client.rules.apply(RULES, by="bench")
        token = client.tokens.create("bench", rights=["call"]).secret
        figures = asyncio.run(_allowed_calls(urls, token)) | _hooks(rig, f"http://{HOST}:{port}", token)
        return figures | asyncio.run(_waiting_calls(rig, client, serve, urls["gateway"], token))


async def _connected(stack: AsyncExitStack, url: str, token: str) -> mcp.Client:
    limits = httpx2.Limits(max_connections=None)
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=600, limits=limits, trust_env=False)
    transport = streamable_http_client(url, http_client=await stack.enter_async_context(http))
    return await stack.enter_async_context(mcp.Client(transport))


def _text(result: mcp.types.CallToolResult) -> str:
    return "".join(block.text for block in result.content if isinstance(block, mcp.types.TextContent))


async def _allowed_calls(urls: dict[str, str], token: str) -> Figures:
    """One call at a time. The upstream's count shows that each ran exactly once."""
    numbers = count(1)

    async def added(in_a_row: int, pause: float) -> dict[str, float]:
        times: dict[str, list[float]] = {way: [] for way in urls}
        for way in [way for way in urls for _ in range(in_a_row)] * ((WARM_UP + CALLS) // in_a_row):
            await asyncio.sleep(pause)
            number, began = next(numbers), time.perf_counter()
            result = await clients[way].call_tool("look_up", {"order": number})
            times[way].append(1000 * (time.perf_counter() - began))
            expect(f"the result through {way}", _text(result), f"order {number} is call {number}")
        direct = median(times.pop("direct")[WARM_UP:])
        return {"direct": direct} | {way: median(each[WARM_UP:]) - direct for way, each in times.items()}

    async with AsyncExitStack() as stack:
        clients = {way: await _connected(stack, url, token) for way, url in urls.items()}
        busy, rested = await added(30, 0), await added(1, 0.005)
    return {f"{way}_ms": ms for way, ms in busy.items()} | {f"{way}_rested_ms": rested[way] for way in list(urls)[1:]}


def _hooks(rig: Rig, url: str, token: str) -> Figures:
    environment = rig.processes.environment | {"INTERLOCK_URL": url, "INTERLOCK_TOKEN": token}
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": "Read"}
    commands = {
        "python_ms": [sys.executable, "-c", "pass"],
        "hook_ms": [INTERLOCK, "hook", "claude", "--gateway", "bench"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for number, (name, command) in enumerate(list(commands.items()) * HOOKS):
        sent = json.dumps(event | {"tool_use_id": f"t{number}", "tool_input": {"file_path": f"/{number}"}})
        began = time.perf_counter()
        done = subprocess.run(command, input=sent, text=True, capture_output=True, env=environment)
        times[name].append(1000 * (time.perf_counter() - began))
        expect(f"what {name} gave", (done.returncode, "deny" in done.stdout, done.stderr), (0, False, ""))
    return {name: median(each) for name, each in times.items()}


async def _waiting_calls(rig: Rig, client: Client, serve: psutil.Process, url: str, token: str) -> Figures:
    idle, calls = serve.memory_info().rss, []
    async with AsyncExitStack() as stack:
        for number in range(rig.options.runs):
            if number % 50 == 0:  # the client's pool is slow with many more
                caller = await _connected(stack, url, token)
            calls.append(asyncio.create_task(caller.call_tool("look_up", {"order": -1 - number})))
            await asyncio.sleep(0.002)
        pending: list[PendingAction] = []
        while len(pending) < len(calls) and not any(map(asyncio.Task.done, calls)):
            await asyncio.sleep(0.5)
            pending = await asyncio.to_thread(client.pending)
        await asyncio.sleep(rig.options.seconds)
        expect("calls that are still held", sum(not call.done() for call in calls), len(calls))
        holding = serve.memory_info().rss
        for start in range(0, len(pending), 500):
            await asyncio.to_thread(client.decide_many, pending[start : start + 500], Reject("enough"), by="operator")
        expect(
            "calls that heard why", sum("enough" in _text(each) for each in await asyncio.gather(*calls)), len(calls)
        )
    return {"held": len(calls), "idle_mb": idle / 1e6, "holding_mb": holding / 1e6}


WORKLOAD = Workload(
    measure,
    columns={
        "direct_ms": "direct call, ms",
        "gateway_ms": "the gateway adds",
        "fastmcp_ms": "FastMCP adds",
        "gateway_rested_ms": "the gateway, rested",
        "fastmcp_rested_ms": "FastMCP, rested",
        "python_ms": "bare Python, ms",
        "hook_ms": "hook",
        "held": "calls held",
        "idle_mb": "serve before, MB",
        "holding_mb": "holding",
    },
    interlock_only=True,
)
