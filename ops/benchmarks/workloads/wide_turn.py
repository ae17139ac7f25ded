"""What a turn with many calls writes, and the longest that one script holds Redis at the stated limits."""

import os
from collections.abc import Sequence
from typing import Any

import redis

from interlock import Agent, App, CallableGuardrail, Client, Context, LLMResponse, Message, Scope, ToolCall, tool
from interlock.models import FunctionLLM
from interlock.schemas import limits

from ..errors import expect
from ..rig import Figures, Rig
from . import Workload

FEW, MANY = 12, 120
SLACK = 65536  # for the JSON around a text that is to stay within its limit


def text(size: int) -> str:
    return os.urandom(size // 2).hex()


@tool
async def write(body: str) -> str:
    """Write a file."""
    return "written"


@tool(requires_confirmation=True)
async def deploy(body: str) -> str:
    """Deploy a file."""
    return "deployed"


@tool(requires_confirmation=True, preview=lambda arguments: arguments["body"][:2] * (limits.MAX_PREVIEW_BYTES // 2))
async def migrate(body: str) -> str:
    """Migrate, after the largest preview."""
    return "migrated"


@tool
async def dump(body: str) -> str:
    """Return the largest result."""
    return text(limits.MAX_RESULT_BYTES - SLACK)


@tool
async def batch(ctx: Context, steps: int, size: int) -> str:
    """Work in recorded steps."""
    for number in range(steps):
        await ctx.step(f"step {number}", lambda: text(size))
    return "done"


async def model(messages: Sequence[Message]) -> LLMResponse:
    """A prompt is "<tool> <calls> <bytes of each>"."""
    name, count, size = messages[0].content.split()[:3]
    if len(messages) > 1:
        return LLMResponse(content=f"{sum(each.role == 'tool' and not each.is_error for each in messages)} results")
    if name == "batch":
        return LLMResponse(tool_calls=[ToolCall("c", name, {"steps": int(count), "size": int(size)})])
    return LLMResponse(tool_calls=[ToolCall(f"c{n}", name, {"body": text(int(size))}) for n in range(int(count))])


def see_through(client: Client, name: str, count: int, size: int, *, padding: int = 0, **options: Any) -> str:
    run_id = client.submit("wide", f"{name} {count} {size} {text(padding)}", **options)
    while (result := client.wait(run_id, timeout=300)).interrupt:
        for request in result.interrupt.pendings:
            client.decide(request.id, True, by="alice")
    expect(f"the answer after {name}", result.final_output, f"{1 if name == 'batch' else count} results")
    return run_id


def at_the_limits(client: Client) -> None:
    widest, share = limits.MAX_CALLS_PER_TURN, (limits.MAX_REPLY_BYTES - SLACK) // limits.MAX_CALLS_PER_TURN
    see_through(client, "deploy", widest, share, padding=limits.MAX_INPUT_BYTES - SLACK)
    see_through(client, "deploy", 3, limits.MAX_ARGUMENTS_BYTES - SLACK)
    see_through(client, "migrate", widest, share)
    chat = Scope(session="long")
    run_id = see_through(client, "dump", limits.MAX_SEED_BYTES // limits.MAX_RESULT_BYTES, 2, scope=chat)
    client.wait(client.fork(run_id, client.history(run_id)[-2]), timeout=300)
    client.sessions.load(scope=chat)
    client.runs()
    expect("runs erased", client.tenants.erase("default").runs > 0, True)


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    rig.server.start(rig.processes)
    # With a guardrail on results, those of steps are kept in the head.
    checked = [CallableGuardrail(lambda _: True, message="never")]
    agent = Agent(
        "wide", FunctionLLM(model), tools=[write, deploy, migrate, dump, batch], tool_result_guardrails=checked
    )
    app, figures = App([agent], redis_url=rig.server.url), {}
    with redis.Redis.from_url(rig.server.url) as store, app.client as client, app.worker():
        store.config_set("auto-aof-rewrite-percentage", 0)

        def written(name: str, count: int, size: int) -> int:
            before = store.info("persistence")["aof_current_size"]
            see_through(client, name, count, size)
            return int(store.info("persistence")["aof_current_size"] - before)

        for figure, name, size in (
            ("small", "write", 10),
            ("large", "write", 10_000),
            ("gated", "deploy", 10_000),
            ("steps", "batch", 10_000),
        ):
            few, many = written(name, FEW, size), written(name, MANY, size)
            figures |= {f"{figure}_ratio": many / few, f"{figure}_mb": many / 1e6}
        store.config_set("slowlog-log-slower-than", 1000)
        store.config_set("slowlog-max-len", 100_000)
        at_the_limits(client)
        figures["longest_script_ms"] = max(each["duration"] for each in store.slowlog_get(100_000)) / 1000
    return figures


WORKLOAD = Workload(
    measure,
    columns={
        "small_ratio": "bytes, 120 / 12 calls of 10 B",
        "large_ratio": "of 10 KB",
        "gated_ratio": "gated",
        "steps_ratio": "steps",
        "large_mb": "MB for 120 of 10 KB",
        "longest_script_ms": "longest script, ms",
    },
    interlock_only=True,
)
