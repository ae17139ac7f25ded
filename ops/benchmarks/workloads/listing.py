"""What a page of runs or requests costs among few runs and among many, filtered or not, and with long answers."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from interlock import Agent, App, Client, LLMResponse, Message, Scope, ToolCall, tool
from interlock.models import FunctionLLM

from ..errors import expect
from ..rig import Figures, Rig
from . import Workload
from .paused import park

PAGE = 100
READS = 60
ANSWER_BYTES = {"ann": 10, "ben": 3000, "cho": 1_000_000}


@tool(requires_confirmation=True)
async def purge() -> None:
    """Purge a cache."""


async def model(messages: Sequence[Message]) -> LLMResponse:
    size = int(messages[0].content)
    return LLMResponse(content="a" * size) if size else LLMResponse(tool_calls=[ToolCall("c", "purge", {})])


def make_rare_runs(url: str) -> None:
    """They are the oldest, so a filter that scanned would find them last."""
    app = App([Agent("rare", FunctionLLM(model), tools=[purge])], redis_url=url)
    with app.client as client, app.worker():
        for user, size in (*ANSWER_BYTES.items(), ("dee", 0)):
            for run_id in [client.submit("rare", str(size), scope=Scope(user=user)) for _ in range(PAGE)]:
                client.wait(run_id, timeout=300)


def page_times(client: Client) -> dict[str, float]:
    """Medians in ms."""
    deep = client.runs(user="ben")[-1].run_id
    pages: dict[str, Callable[[], Sequence[object]]] = {
        "runs": client.runs,
        "runs_after": lambda: client.runs(after=deep),
        "by_status": lambda: client.runs(status="completed"),
        "by_agent_and_status": lambda: client.runs(agent="rare", status="interrupted"),
        "pending": lambda: client.pending(limit=PAGE),
        "by_tool": lambda: client.pending(tool="purge", limit=PAGE),
    }
    pages |= {user: lambda user=user: client.runs(user=user) for user in ANSWER_BYTES}  # type: ignore[misc]
    samples: dict[str, list[float]] = {name: [] for name in pages}
    for _ in range(READS):
        for name, read in pages.items():
            started = time.monotonic()
            expect(f"entries on the page {name}", len(read()), PAGE)
            samples[name].append(1000 * (time.monotonic() - started))
    return {name: statistics.median(times) for name, times in samples.items()}


def measure(rig: Rig) -> Figures:
    assert rig.server is not None
    rig.start(replace(rig.shape, drivers=1))
    make_rare_runs(rig.server.url)
    with Client(rig.server.url) as client:
        rig.drive(park, PAGE)
        few = page_times(client)
        runs = len(rig.drive(park, rig.options.runs))
        many = page_times(client)
    filtered = [many[name] / few[name] for name in few.keys() - {"runs", "pending"}]
    return (
        {f"{name}_ms": ms for name, ms in many.items()}
        | {f"{name}_ratio": many[name] / few[name] for name in few}
        | {"runs": runs, "filtered_ratio": max(filtered), "answers_ratio": max(many["ben"], many["cho"]) / many["ann"]}
    )


WORKLOAD = Workload(
    measure,
    columns={
        "runs": "runs",
        "runs_ms": "ms a page",
        "runs_ratio": "many / few: runs",
        "pending_ratio": "requests",
        "filtered_ratio": "worst filter",
        "answers_ratio": "long / short answers",
    },
    interlock_only=True,
    runs=100_000,
)
