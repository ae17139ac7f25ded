"""LangGraph at its leanest: two async nodes with the checks inline, and a checkpoint saved before each step."""

import itertools
import operator
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from .. import script
from ..errors import expect
from ..options import Seat

# Plain dicts with no "role" key, which LangGraph would turn into slower message objects.
Log = list[dict[str, Any]]


def extend(log: Log, writes: Sequence[Log]) -> Log:
    return list(itertools.chain(log, *writes))


class ShortRun(TypedDict):
    log: Annotated[Log, operator.add]


class LongRun(TypedDict):
    """Saves what each step adds, where the default channel saves the whole log again."""

    log: Annotated[Log, DeltaChannel(extend)]


async def model(state: Any) -> dict[str, Log]:
    log = state["log"]
    if len(log) == 1:
        expect("input guardrail", script.input_passes(log[0]["text"]), True)
    move = script.reply(log[0]["text"], len(log), log[-1]["text"])
    if isinstance(move, str):
        expect("output guardrail", script.output_passes(move), True)
        return {"log": [{"text": move}]}
    return {"log": [{"call": move._asdict()}]}


async def tool(state: Any) -> dict[str, Log]:
    call = script.Call(**state["log"][-1]["call"])
    if call.name == script.GATED_TOOL:
        expect("decision", interrupt(call.arguments), True)
    return {"log": [{"answers": call.id, "text": script.execute(call.name, call.arguments)}]}


async def after_model(state: Any) -> str:
    return "tool" if "call" in state["log"][-1] else END


class LangGraphSession:
    def __init__(self, saver: BaseCheckpointSaver[str], turns: int) -> None:
        graph: StateGraph[Any] = StateGraph(LongRun if turns > 1 else ShortRun)
        graph.add_node("model", model)
        graph.add_node("tool", tool)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", after_model)
        graph.add_edge("tool", "model")
        self.graph = graph.compile(checkpointer=saver)
        self.step_limit = 2 * turns + 10

    async def _invoke(self, job: int, value: Any) -> Any:
        config = RunnableConfig(configurable={"thread_id": str(job)}, recursion_limit=self.step_limit)
        return await self.graph.ainvoke(value, config, durability="sync")

    async def run_to_pause(self, job: int, prompt: str) -> dict[str, Any]:
        (pause,) = (await self._invoke(job, {"log": [{"text": prompt}]}))["__interrupt__"]
        return dict(pause.value)

    async def approve(self, job: int) -> str:
        return str((await self._invoke(job, Command(resume=True)))["log"][-1]["text"])

    async def run_to_end(self, job: int, prompt: str) -> str:
        return str((await self._invoke(job, {"log": [{"text": prompt}]}))["log"][-1]["text"])


async def connect(seat: Seat) -> LangGraphSession:
    if not seat.url:
        return LangGraphSession(InMemorySaver(), seat.shape.turns)
    pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
        seat.url,
        min_size=min(16, seat.shape.in_flight + 1),
        kwargs={"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row},
        open=False,
    )
    await pool.open(wait=True)
    saver = AsyncPostgresSaver(pool)
    await saver.setup()
    return LangGraphSession(saver, seat.shape.turns)
